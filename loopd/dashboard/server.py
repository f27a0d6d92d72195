"""This serves the pages on loopback, from a thread, with headers that keep them to themselves."""

import os
import re
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from loopd.config.load import Settings
from loopd.dashboard.history import History
from loopd.dashboard.markup import templates
from loopd.dashboard.overview import Overview
from loopd.dashboard.own_user import OwnUserOnly
from loopd.dashboard.timeline import lanes
from loopd.errors import UserError
from loopd.repo.git import Repo
from loopd.run.status import present_view
from loopd.state.unfinished import as_the_ledger_has_it, listed_runs

HOST = "127.0.0.1"
# A page on the web can point a name of its own at loopback, but cannot choose the Host header.
LOCAL_NAMES = ("127.0.0.1", "localhost", "[::1]")
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
INVARIANTS_ON_A_PAGE = 100
RUNS_ON_A_PAGE = 100


def _make_app(repo: Repo, settings: Settings) -> Starlette:
    history, pages = History(repo, settings), templates()
    # The commands on a page are right for the folder that the server began in.
    pages.globals["folder"] = "" if history.project == "." else str(Path.cwd())

    def page(name: str, status: int = 200, **values: Any) -> Response:
        html = pages.get_template(f"{name}.html").render(project=settings.project.name, **values)
        return HTMLResponse(html, status, HEADERS)

    def overview(request: Request) -> Response:
        most = None if "all" in request.query_params else INVARIANTS_ON_A_PAGE
        return page("overview", overview=Overview(history), most=most)

    def runs(request: Request) -> Response:
        number, rows = request.query_params.get("page", "1"), listed_runs(history.rows(), history.unfinished())[::-1]
        last = max(1, -(-len(rows) // RUNS_ON_A_PAGE))
        if not re.fullmatch("[1-9][0-9]{0,8}", number) or int(number) > last:
            raise HTTPException(404, "There is no such page of runs.")
        shown = rows[(int(number) - 1) * RUNS_ON_A_PAGE :][:RUNS_ON_A_PAGE]
        return page("runs", rows=shown, total=len(rows), number=int(number), last=last, now=history.status())

    def run(request: Request) -> Response:
        run_id, unfinished = request.path_params["run_id"], history.unfinished()
        if not re.fullmatch("[0-9a-z-]{1,64}", run_id) or not (record := history.store.read(run_id)):
            raise HTTPException(404, "There is no such run. Old ones are forgotten after loop.keep_runs.")
        if record.start.project != history.project:
            raise HTTPException(
                404, f"That run is of the project in {record.start.project}, which has its own dashboard."
            )
        running = bool(unfinished and unfinished.running and unfinished.run_id == run_id)
        now = history.status()
        shown = present_view(as_the_ledger_has_it(record, unfinished), repo, settings, lambda: now)
        return page("run", run=shown, running=running, lanes=lanes(shown), now=now)

    def problem(request: Request, error: Exception) -> Response:
        status, text = (error.status_code, error.detail) if isinstance(error, HTTPException) else (500, str(error))
        return page("problem", status, title=HTTPStatus(status).phrase, text=text)

    return Starlette(
        routes=[
            Route("/", overview),
            Route("/runs", runs),
            Route("/runs/{run_id}", run),
            Route("/healthz", lambda request: PlainTextResponse("ok\n", headers=HEADERS)),
            Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
        ],
        middleware=[
            Middleware(TrustedHostMiddleware, allowed_hosts=LOCAL_NAMES, www_redirect=False),
            Middleware(OwnUserOnly),
        ],
        exception_handlers=dict.fromkeys((HTTPException, UserError, OSError, ValueError), problem),
    )


@contextmanager
def serving(repo: Repo, settings: Settings, port: int) -> Iterator[str]:
    """Serve the pages and yield their URL, which answers at once. Port 0 means any free one."""
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise UserError(
            f"The dashboard cannot listen on port {port}: {os.strerror(error.errno or 0)}.",
            "Give it another port, or 0 for any free one.",
        ) from None
    with listener:
        config = uvicorn.Config(
            _make_app(repo, settings),
            loop="asyncio",
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=2,
        )
        server = uvicorn.Server(config)
        url = f"http://{HOST}:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],), name="dashboard", daemon=True)
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join(10)
