"""Recognise a Go module, and the program in it that serves HTTP."""

import re
import shlex
from pathlib import Path

from loopd.onboarding.project import MAX_FILES, ProjectFiles, TargetSetup, health_route_in

BINARY = "loopd-service"  # it is built only in the scratch worktree
_SERVES = re.compile(r'ListenAndServe|"net/http"|gin-gonic|labstack/echo|gofiber|go-chi')


def recognise(project: ProjectFiles) -> TargetSetup | None:
    if not project.text("go.mod"):
        return None
    files = [file for file in project.files if file.suffix == ".go" and "vendor" not in file.parts]
    texts = {file: project.text(file) for file in files[:MAX_FILES]}
    programs = [file for file, text in texts.items() if _is_program(text)]
    if not programs or not any(map(_SERVES.search, texts.values())):
        return None

    def likeness(file: Path) -> tuple[bool, bool]:
        return bool(_SERVES.search(texts[file])), bool(re.search("serv|api|web", file.parent.name))

    folder = max(programs, key=likeness).parent
    package = f"./{folder}" if folder.parts else "."
    code = "\n".join(texts.values())
    return TargetSetup(
        found=f"a Go module, with its service in {package}" if folder.parts else "a Go module",
        build=f"go build -o {BINARY} {shlex.quote(package)}",
        start=f"./{BINARY}",
        ready=health_route_in(code),
        steps=() if '"PORT"' in code else ("Have the service listen on $PORT, or pass it {port} in target.start.",),
    )


def _is_program(text: str) -> bool:
    is_main = re.search(r"(?m)^package main\b", text) and re.search(r"(?m)^func main\(", text)
    return bool(is_main) and "//go:build ignore" not in text
