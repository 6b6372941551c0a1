"""Serves the page on loopback until the process is told to stop."""

import errno
import getpass
import logging
import secrets
import signal
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from waitress import create_server, wasyncore

from demur._core.errors import InputError
from demur.jobs.review_desk import ReviewDesk
from demur.review_page.access import LOOPBACK, Guard
from demur.review_page.open_tabs import OpenTabs
from demur.review_page.refitter import Refitter
from demur.review_page.routes import MOST_REQUEST_BYTES, application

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
    desk: ReviewDesk,
    listener: socket.socket,
    *,
    next_command: str,
    on_start: Callable[[str], None],
    on_stop: Callable[[], None],
) -> None:
    """Returns after Ctrl-C or SIGTERM, once the desk is idle. `on_start` is given the page's address."""
    port = listener.getsockname()[1]
    token = secrets.token_hex(_TOKEN_BYTES)
    tabs = OpenTabs(desk)
    refitter = Refitter(desk, tabs)
    app = application(desk, tabs, refitter, who=_login_name(), next_command=next_command)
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
            on_start(f"http://{LOOPBACK}:{port}/{token}/")
            server.run()
        wasyncore.close_all(connections)  # so that the page learns of it at once
        on_stop()
        refitter.stop()


@contextmanager
def _process_set_to_serve() -> Iterator[None]:
    server_log = logging.getLogger("waitress")
    level = server_log.level
    interval = sys.getswitchinterval()
    handlers = {one: signal.signal(one, signal.default_int_handler) for one in (signal.SIGINT, signal.SIGTERM)}
    server_log.setLevel(logging.CRITICAL)  # its messages quote paths, which hold the token
    sys.setswitchinterval(_SWITCH_SECONDS)
    try:
        yield
    finally:
        sys.setswitchinterval(interval)
        server_log.setLevel(level)
        for one, handler in handlers.items():
            signal.signal(one, handler)


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"
