"""Who may talk to the server: this machine's browser, from the printed address."""

import secrets
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment
from wsgiref.util import shift_path_info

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
