"""Takes a port, and runs a web application on it until the process is told to stop."""

import asyncio
import errno
import json
import os
import signal
import socket
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from efl_fairseq.errors import UserError

LOOPBACK = "127.0.0.1"
# Under the 30 seconds that Kubernetes waits before it kills a process.
SECONDS_TO_FINISH = 25
# The time that a client has to send a whole request, and what is left of it once the server stops.
SECONDS_TO_SEND, SECONDS_TO_SEND_AT_STOP = 30.0, 5.0
# More would only hold memory, as a full queue has fewer texts.
MOST_CONNECTIONS = 4096


def listen(host: str, port: int) -> socket.socket:
    """Takes a port, or any free one for 0. Call it before long work: early clients then wait."""
    if not 0 <= port < 2**16:
        raise UserError(f"{port} is not a port. Give one from 1 to 65535, or 0 for any free one.")
    try:
        family, *_, place = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
    except (OSError, UnicodeError) as error:
        raise UserError(f"{host!r} is not a known address. Try --host {LOOPBACK}.") from error
    try:
        listener = socket.create_server(place, family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise UserError(
                f"Port {port} is in use. Choose another with --port, or 0 for any free one."
            ) from error
        cause = os.strerror(error.errno or errno.EINVAL)
        raise UserError(
            f"Cannot listen on {host}, port {port}: {cause}. Choose another address or port."
        ) from error
    # Connections inherit this. Without it, each reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _most_connections() -> int:
    """Returns a number of connections that leaves half of the allowed open files free."""
    if sys.platform == "win32":
        return MOST_CONNECTIONS
    import resource

    allowed = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return min(MOST_CONNECTIONS, allowed // 2) if allowed > 0 else MOST_CONNECTIONS


class _Connection(H11Protocol):
    """Adds a time limit to uvicorn's connections, and a limit on their number.

    At that limit, the connection that has kept the server waiting longest makes way. So clients
    that stall cannot lock out those that do not.
    """

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._start_timer(SECONDS_TO_SEND)
        if len(self.connections) > _most_connections():
            stalled = [
                each
                for each in self.connections
                if isinstance(each, _Connection) and each._is_stalled()
            ]
            longest = min(stalled, key=lambda each: each._timer.when())
            longest._drop(503, "Overloaded", "There are too many connections. Try again shortly.")

    def on_response_complete(self) -> None:
        self._timer.cancel()
        self._start_timer(SECONDS_TO_SEND)
        super().on_response_complete()

    def shutdown(self) -> None:
        self._timer.cancel()
        self._start_timer(SECONDS_TO_SEND_AT_STOP, is_stopping=True)
        super().shutdown()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def _start_timer(self, seconds: float, *, is_stopping: bool = False) -> None:
        self._timer: asyncio.TimerHandle = self.loop.call_later(seconds, self._expire, is_stopping)

    def _is_receiving(self) -> bool:
        return self.cycle is None or self.cycle.response_complete or self.cycle.more_body

    def _is_stalled(self) -> bool:
        return self._is_receiving() or self.flow.write_paused

    def _expire(self, is_stopping: bool) -> None:
        if self._is_receiving() and is_stopping:
            self._drop(503, "Unhealthy", "The service is stopping. Try again.")
        elif self._is_receiving():
            self._drop(408, "Validation", f"The request took over {SECONDS_TO_SEND:g} s to arrive.")

    def _drop(self, status: int, kind: str, message: str) -> None:
        """Closes the connection, with an error unless a reply is on its way already."""
        if self.cycle is None or self.cycle.response_complete or not self.cycle.response_started:
            body = json.dumps({"error": message, "error_type": kind})
            self.transport.write(
                f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\nconnection: close\r\n"
                f"content-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n"
                f"{body}".encode()
            )
        self.connections.discard(self)
        self.transport.abort()


class _Server(uvicorn.Server):
    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        # asyncio has one setting for how many clients it accepts at once, which must be few, and
        # for how many may wait in the system's queue.
        for listener in sockets or ():
            listener.listen(MOST_CONNECTIONS)


def quiet_server(app: ASGIApp) -> uvicorn.Server:
    """Returns a server that logs only errors. In a thread, `should_exit` ends `run([listener])`."""
    config = uvicorn.Config(
        app,
        http=_Connection,
        # Several rounds of accepted clients have open files before the first of them is counted.
        backlog=max(1, _most_connections() // 8),
        log_config=None,
        log_level="error",
        access_log=False,
        server_header=False,
        proxy_headers=False,
        ws="none",
        timeout_graceful_shutdown=SECONDS_TO_FINISH,
    )
    return _Server(config)


def run(app: ASGIApp, listener: socket.socket, meanwhile: Callable[[], None] | None = None) -> None:
    """Serves until Ctrl-C or SIGTERM, and then until the requests in progress have their replies.

    With `meanwhile`, the server gets a thread of its own, and this one calls that again and again.
    """
    server = quiet_server(app)
    # uvicorn raises the signal again when it has stopped, which would end the process there.
    earlier = {s: signal.signal(s, server.handle_exit) for s in (signal.SIGINT, signal.SIGTERM)}
    try:
        if meanwhile is None:
            return server.run([listener])
        with ThreadPoolExecutor(1, "http") as thread:
            serving = thread.submit(server.run, [listener])
            try:
                while not serving.done():
                    meanwhile()
            finally:
                server.should_exit = True
        serving.result()
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
