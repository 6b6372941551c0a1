"""Serves the page on loopback, to this machine's browser alone, until the process is told to stop."""

import errno
import logging
import os
import secrets
import signal
import socket
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment
from wsgiref.util import shift_path_info

from waitress import create_server, wasyncore

from demur._core.errors import InputError
from demur.review_page.desk import Desk
from demur.review_page.routes import MOST_REQUEST_BYTES, application
from demur.review_page.tabs import OpenTabs, Refitter
from demur.workspace.log import login_name

LOOPBACK = "127.0.0.1"

_HTTP_PORT = 80  # which a browser leaves out of Host and Origin
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_HEADERS = [
    ("Content-Security-Policy", _POLICY),
    ("Referrer-Policy", "no-referrer"),  # the address holds the token
    ("Cache-Control", "no-store"),
    ("X-Content-Type-Options", "nosniff"),
    ("Cross-Origin-Opener-Policy", "same-origin"),
    ("Cross-Origin-Resource-Policy", "same-origin"),
]
_REFUSAL = b"Open the whole address that `demur review` printed. It is new each time that the command starts.\n"


class Guard:
    """Stands before the application, which then never sees the token, and so cannot log it.

    The token is the first part of every path. A cookie would also go to every other server on this machine.
    """

    def __init__(self, application: WSGIApplication, *, token: str, port: int) -> None:
        self._application = application
        self._token = token.encode()
        suffix = "" if port == _HTTP_PORT else f":{port}"
        self._hosts = {LOOPBACK + suffix, "localhost" + suffix}

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        def start_with_headers(status, headers, exc_info=None):  # type: ignore[no-untyped-def]
            return start_response(status, [*headers, *_HEADERS], exc_info)

        token = shift_path_info(environ) or ""
        has_token = secrets.compare_digest(token.encode(), self._token)
        if not has_token or not self._is_from_own_page(environ):
            start_with_headers("403 Forbidden", [("Content-Type", "text/plain; charset=utf-8")])
            return [_REFUSAL]
        return self._application(environ, start_with_headers)

    def _is_from_own_page(self, environ: WSGIEnvironment) -> bool:
        """Host stops a site whose name leads to this machine, and Origin one that calls it from its own page."""
        host = environ.get("HTTP_HOST")
        own_origin = f"http://{host}"
        return host in self._hosts and environ.get("HTTP_ORIGIN", own_origin) == own_origin


_TOKEN_BYTES = 16
_PORT_FAULTS = {errno.EADDRINUSE: "is taken, perhaps by another review", errno.EACCES: "is not open to you"}
# A request takes the interpreter's lock many times, and during a refit each time may cost this long. Python's own
# interval is 5 ms.
_SWITCH_SECONDS = 0.0002


def listen(port: int | None) -> socket.socket:
    """On the port, or on any that is free."""
    try:
        return socket.create_server((LOOPBACK, port or 0))
    except OSError as error:
        if error.errno not in _PORT_FAULTS:
            raise
        cause = _PORT_FAULTS[error.errno]
        raise InputError(f"Port {port} {cause}. Give another --port, or none to take a free one.") from error


def serve(
    desk: Desk,
    listener: socket.socket,
    *,
    checker: str | None,
    lead: bool,
    next_command: str,
    on_start: Callable[[str, str | None], None],
    on_stop: Callable[[], None],
) -> None:
    """Returns after Ctrl-C, SIGTERM or a hangup, once the desk is idle.

    `on_start` is given the page's address, and that of the lead's page if there is one.
    """
    port = listener.getsockname()[1]
    token = secrets.token_hex(_TOKEN_BYTES)
    lead_key = secrets.token_hex(_TOKEN_BYTES // 2) if lead else None
    tabs = OpenTabs()
    refitter = Refitter(desk, tabs)
    app = application(desk, tabs, refitter, who=checker or login_name(), next_command=next_command, lead_key=lead_key)
    connections: dict[int, Any] = {}
    server = create_server(
        Guard(app, token=token, port=port),
        map=connections,
        sockets=[listener],
        max_request_body_size=MOST_REQUEST_BYTES,
        max_request_header_size=8 * MOST_REQUEST_BYTES,  # a browser adds the cookies of all other local servers
        ident="demur",
    )
    with _process_set_to_serve():
        refitter.start()
        with suppress(KeyboardInterrupt):
            address = f"http://{LOOPBACK}:{port}/{token}/"
            on_start(address, lead_key and f"{address}#{lead_key}")
            server.run()
        wasyncore.close_all(connections)  # so that the page learns of it at once
        on_stop()
        refitter.stop()


def _hang_up(number: int, _frame: object) -> None:
    """The terminal has been closed. The review ends as after Ctrl-C, but can print nothing."""
    signal.signal(number, signal.SIG_IGN)  # the shell sends it a second time
    with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        for stream in (sys.stdout, sys.stderr):
            os.dup2(nowhere.fileno(), stream.fileno())
    raise KeyboardInterrupt


@contextmanager
def _process_set_to_serve() -> Iterator[None]:
    server_log = logging.getLogger("waitress")
    level = server_log.level
    interval = sys.getswitchinterval()
    handlers = {one: signal.signal(one, signal.default_int_handler) for one in (signal.SIGINT, signal.SIGTERM)}
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:  # nohup has it ignored
        signal.signal(signal.SIGHUP, _hang_up)
    server_log.setLevel(logging.CRITICAL)  # its messages quote paths, which hold the token
    sys.setswitchinterval(_SWITCH_SECONDS)
    try:
        yield
    finally:
        sys.setswitchinterval(interval)
        server_log.setLevel(level)
        for one, handler in handlers.items():
            signal.signal(one, handler)
