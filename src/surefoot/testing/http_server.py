"""The standard library's HTTP server on a loopback port, sending each `HttpReply` as given."""

from __future__ import annotations

import json
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

from surefoot.testing.replies import HttpReply


@dataclass(frozen=True)
class Received:
    """A request as it came. Header names are in lower case."""

    path: str
    headers: dict[str, str]
    body: bytes


# Not `ThreadingHTTPServer`, which adds only a look-up of the host's name that can take seconds.
class Server(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, answer: Callable[[Received], HttpReply]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer, self.port = answer, self.server_address[1]
        self.closed = threading.Event()
        self.connections: set[socket.socket] = set()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def _serve(self) -> None:
        # `serve_forever` polls, so every test would wait for it to notice a shutdown.
        while not self.closed.is_set():
            self.handle_request()

    def close(self) -> None:
        self.closed.set()
        with suppress(OSError):  # A connection wakes the thread.
            socket.create_connection(("127.0.0.1", self.port), timeout=1).close()
        self._thread.join()
        self.server_close()
        for connection in self.connections.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = 65_536  # So that the head and the first chunk go out in one write.

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        with suppress(OSError, ValueError):
            if not self.server.closed.is_set():
                super().handle()
        self.server.connections.discard(self.connection)

    def finish(self) -> None:
        with suppress(OSError):  # Closing flushes again what a client that has left did not take.
            super().finish()
        self.rfile.close()

    def do_POST(self) -> None:
        headers = {name.lower(): value.strip() for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        reply = self.server.answer(Received(self.path, headers, body))
        self.close_connection |= reply.broken
        for number, chunk in enumerate(_chunks(reply)):
            if self.server.closed.wait(reply.pause.total_seconds()):
                self.close_connection = True
                return
            if number == 0:
                self._send_head(reply)
            self.wfile.write(chunk)
            self.wfile.flush()

    do_GET = do_HEAD = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = do_CONNECT = do_POST

    def _send_head(self, reply: HttpReply) -> None:
        self.send_response_only(reply.status, "Scripted")
        headers = {"Content-Type": reply.content_type, **reply.headers}
        for name, value in (headers | {"Transfer-Encoding": "chunked"}).items():
            # `send_header` encodes as Latin-1, and a script's headers go out as UTF-8.
            self.send_header(name, str(value).encode().decode("latin-1"))
        self.end_headers()


def _chunks(reply: HttpReply) -> list[bytes]:
    """The body in chunked encoding, which http.server lacks. A broken one has no last chunk."""
    body = json.dumps(reply.body) if isinstance(reply.body, dict) else reply.body
    given = [body] if isinstance(body, str | bytes) else body
    pieces = [piece.encode() if isinstance(piece, str) else piece for piece in given if piece]
    chunks = [b"%x\r\n%b\r\n" % (len(piece), piece) for piece in pieces] or [b""]
    if not reply.broken:
        chunks[-1] += b"0\r\n\r\n"
    return chunks
