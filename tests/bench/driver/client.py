"""Request templates, and a plain HTTP client for all that wrk does not send."""

import io
import json
import socket
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from http.client import HTTPResponse
from typing import Any, cast

from .model import BenchError
from .system import HOST

TIMEOUT_SECONDS = 60
LAST_HTTP_CHUNK = b"\r\n0\r\n\r\n"

UUID = "$uuid"
"""In a template, stands for a random UUID that is new in each request."""
TASK = "$task"
"""In a template, stands for the id of a task that the server has."""

HEADERS = {"Content-Type": "application/json", "A2A-Version": "1.0"}


@dataclass(frozen=True)
class Request:
    """A template of an HTTP request."""

    body: str
    headers: Mapping[str, str] = field(default_factory=lambda: HEADERS)
    path: str = "/invoke"
    method: str = "POST"

    def about(self, task_id: str) -> "Request":
        body, path = (text.replace(TASK, task_id) for text in (self.body, self.path))
        return replace(self, body=body, path=path)

    def pieces(self, port: int, *, close: bool = False) -> list[bytes]:
        """The bytes to send, cut wherever a UUID belongs."""
        length = len(self.body.replace(UUID, str(uuid.UUID(int=0))).encode())
        headers = {"Host": f"{HOST}:{port}", "Content-Length": length, **self.headers}
        if close:
            headers["Connection"] = "close"
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        text = f"{self.method} {self.path} HTTP/1.1\r\n{lines}\r\n{self.body}"
        return text.encode().split(UUID.encode())


def rpc(method: str, **params: object) -> Request:
    call = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return Request(json.dumps(call, separators=(",", ":"), ensure_ascii=False))


def send(text: str, method: str = "SendMessage", **fields: object) -> Request:
    """A message of one text part; `fields` are further keys of the message."""
    message = {"messageId": UUID, "role": "ROLE_USER", "parts": [{"text": text}]}
    return rpc(method, message=message | fields)


def begin(port: int, request: Request) -> socket.socket:
    """Send a request on a connection of its own, which ends with the reply."""
    connection = socket.create_connection((HOST, port), TIMEOUT_SECONDS)
    fresh = str(uuid.uuid4()).encode()
    connection.sendall(fresh.join(request.pieces(port, close=True)))
    return connection


def exchange(port: int, request: Request) -> bytearray:
    """The raw reply, left undecoded so that reading keeps up with any server."""
    raw = bytearray()
    with begin(port, request) as connection:
        # Some servers keep the connection open after a stream, whatever was asked.
        while not raw.endswith(LAST_HTTP_CHUNK) and (more := connection.recv(2**16)):
            raw += more
    return raw


class _Recording(io.BytesIO):
    """A raw reply posing as the socket that `HTTPResponse` wants."""

    def makefile(self, _mode: str) -> io.BytesIO:
        return self


def body_of(raw: bytearray) -> bytes:
    response = HTTPResponse(cast(socket.socket, _Recording(raw)))
    response.begin()
    body = response.read()
    if response.status >= 300:
        raise BenchError(f"answered {response.status} {body[:300]!r}")
    return body


def result_of(document: bytes) -> Any:
    """The result inside a JSON-RPC reply; any other JSON as it is."""
    reply = json.loads(document)
    if "error" in reply:
        raise BenchError(f"answered {reply['error']}")
    return reply.get("result", reply)


def call(port: int, request: Request) -> Any:
    return result_of(body_of(exchange(port, request)))


def wait_for_answer(port: int) -> None:
    """A port may be open before its server serves. Some are no agents: any status will do."""
    exchange(port, Request("", path="/.well-known/agent-card.json", method="GET"))
