"""A support agent on any OpenAI-compatible model: POST /chat with {"message": ...}."""

import json
import os
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

POLICY = Path(__file__).with_name("policy.md").read_text(encoding="utf-8")
COMPLETIONS = os.environ["CHAT_BASE_URL"].rstrip("/") + "/chat/completions"


def answer(message: str) -> str:
    if not message.strip():
        return "What can I help you with?"
    messages = [{"role": "system", "content": POLICY}, {"role": "user", "content": message}]
    body = json.dumps({"model": os.environ["CHAT_MODEL"], "messages": messages, "max_tokens": 100}).encode()
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {os.environ.get('CHAT_API_KEY', 'none')}"}
    with urllib.request.urlopen(urllib.request.Request(COMPLETIONS, body, headers), timeout=600) as response:
        return json.load(response)["choices"][0]["message"]["content"] or ""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send(200 if self.path == "/health" else 404, {})

    def do_POST(self) -> None:
        try:
            message = str(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["message"])
        except (ValueError, KeyError, TypeError):
            self.send(400, {"error": "send JSON with a message"})
            return
        try:
            self.send(200, {"reply": answer(message)})
        except OSError as error:
            self.send(502, {"error": f"the model did not answer: {error}"})

    def send(self, status: int, body: dict[str, str]) -> None:
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(os.environ.get("PORT", "8000"))), Handler).serve_forever()
