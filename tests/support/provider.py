"""A model provider that follows a script, served over real HTTP. It speaks both SDKs' wire formats."""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Raw:
    """An HTTP answer, sent as it is."""

    status: int
    body: object
    headers: dict = field(default_factory=dict)
    seconds_per_byte: float = 0


@dataclass
class Said:
    """A completion with this text."""

    content: str | None
    cut_off: bool = False


@dataclass
class Request:
    path: str
    headers: dict
    body: dict

    @property
    def prompt(self):
        parts = [self.body.get("system", ""), *(message["content"] for message in self.body.get("messages", []))]
        return "\n".join(p if isinstance(p, str) else "\n".join(block["text"] for block in p) for p in parts)


def patch(file, old, new, message="Mend the fault", reasoning="It was wrong."):
    return {"file": file, "old_string": old, "new_string": new, "commit_message": message, "reasoning": reasoning}


class ScriptedProvider:
    """Each reply is a dict (sent as JSON text), a str, Said, Raw, or a function of the request that gives one.

    The last reply repeats.
    """

    def __init__(self, *replies):
        self.replies = list(replies)
        self.requests = []
        self.closed = threading.Event()
        provider = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                request = Request(self.path, {k.lower(): v for k, v in self.headers.items()}, body)
                provider.send(self, provider.answer(request))

            def log_message(self, *args):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()

    def table(self, kind="openai"):
        """Its [providers.NAME] table."""
        return {"kind": kind, "base_url": self.url + ("/v1" if kind == "openai" else ""), "model": "scripted"}

    def answer(self, request):
        self.requests.append(request)
        reply = self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]
        if callable(reply):
            reply = reply(request)
        if isinstance(reply, Raw):
            return reply
        if not isinstance(reply, Said):
            reply = Said(reply if isinstance(reply, str) else json.dumps(reply))
        if request.path.endswith("/messages"):
            body = {
                "type": "message",
                "role": "assistant",
                "content": [{"type": "text", "text": reply.content}] if reply.content is not None else [],
                "stop_reason": "max_tokens" if reply.cut_off else "end_turn",
                "usage": {"input_tokens": 100, "output_tokens": 20},
            }
        else:
            message = {"role": "assistant", "content": reply.content}
            body = {
                "object": "chat.completion",
                "choices": [{"index": 0, "message": message, "finish_reason": "length" if reply.cut_off else "stop"}],
                "usage": {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120},
            }
        return Raw(200, {"id": "scripted", "model": request.body.get("model"), **body})

    def send(self, handler, raw):
        data = raw.body.encode() if isinstance(raw.body, str) else json.dumps(raw.body).encode()
        try:
            handler.send_response(raw.status)
            for name, value in {"Content-Type": "application/json", "Content-Length": len(data), **raw.headers}.items():
                handler.send_header(name, str(value))
            handler.end_headers()
            step = 1 if raw.seconds_per_byte else max(len(data), 1)
            for start in range(0, len(data), step):
                handler.wfile.write(data[start : start + step])
                if self.closed.wait(raw.seconds_per_byte):
                    return
        except OSError:
            pass  # the client gave up, as some tests want it to

    def close(self):
        self.closed.set()
        self.server.shutdown()
        self.server.server_close()
