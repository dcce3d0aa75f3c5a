"""A scripted model on loopback, which speaks OpenAI's chat completions."""

import json
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]

CHUNKS = ["It is ", "very ", "very ", "sunny.\n", "Enjoy ☀"]
ANSWER = "".join(CHUNKS)
ANNOUNCEMENT = "Let me look."
QUESTION = "Which date?"


def tool_call(name: str, arguments: Json) -> Json:
    function = {"name": name, "arguments": json.dumps(arguments)}
    call_id = f"call_{uuid.uuid4().hex[:8]}"
    call = {"index": 0, "id": call_id, "type": "function", "function": function}
    return {"tool_calls": [call]}


def script(last: Json) -> list[Json] | None:
    """The deltas that answer a prompt's last message, or None for a failure."""
    said = json.dumps(last.get("content")) if last["role"] == "user" else ""
    answer = [{"content": chunk} for chunk in CHUNKS]
    if "think" in said:
        return [{"reasoning_content": "Let me think."}, *answer]
    if "announce" in said:
        return [{"content": ANNOUNCEMENT}, tool_call("forecast", {})]
    if "tool" in said:
        return [tool_call("forecast", {})]
    if "ask" in said:
        return [tool_call("ask", {"question": QUESTION})]
    if "fail" in said:
        return None
    return answer


def whole_message(deltas: list[Json]) -> Json:
    message: Json = {"role": "assistant"}
    for delta in deltas:
        for key, value in delta.items():
            message[key] = message[key] + value if key in message else value
    return message


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        deltas = script(request["messages"][-1])
        if deltas is None:
            error = {"error": {"message": "The model refuses."}}
            self.reply(400, "application/json", json.dumps(error))
            return
        reason = "tool_calls" if "tool_calls" in deltas[-1] else "stop"
        head = {"id": f"chatcmpl-{uuid.uuid4()}", "created": 1, "model": "scripted"}

        def encode(kind: str, choice: Json) -> str:
            choices = [{"index": 0, **choice}]
            return json.dumps({**head, "object": kind, "choices": choices})

        if not request.get("stream"):
            choice = {"message": whole_message(deltas), "finish_reason": reason}
            self.reply(200, "application/json", encode("chat.completion", choice))
            return
        choices: list[Json] = [{"delta": {"role": "assistant"}}]
        choices += [{"delta": delta} for delta in deltas]
        choices.append({"delta": {}, "finish_reason": reason})
        events = [encode("chat.completion.chunk", choice) for choice in choices]
        self.reply(200, "text/event-stream", "")
        for event in [*events, "[DONE]"]:
            # A real model takes time, so a client can join its task halfway.
            time.sleep(0.03)
            self.wfile.write(f"data: {event}\n\n".encode())

    def reply(self, status: int, media_type: str, body: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", media_type)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, format: str, *args: Any) -> None:
        """Keeps the requests out of the report."""


@contextmanager
def serving() -> Iterator[str]:
    """Runs the model, and gives its API base."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()
