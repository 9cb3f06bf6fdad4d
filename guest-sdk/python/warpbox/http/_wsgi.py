"""Calls a WSGI application (PEP 3333)."""

import sys
import urllib.parse
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from ._messages import Request, Response


class _Head(NamedTuple):
    status: int
    headers: list[tuple[str, str]]


def _forwarded(request: Request, name: str) -> str:
    """The server has the last word in each `x-forwarded-` header."""
    return request.headers.get(f"x-forwarded-{name}", "").rpartition(",")[2].strip()


def _unquoted(path: str) -> str:
    return urllib.parse.unquote_to_bytes(path).decode("latin-1")


def _environment(request: Request) -> dict[str, Any]:
    url = urllib.parse.urlsplit(request.url)
    scheme = _forwarded(request, "proto") or url.scheme
    host = _forwarded(request, "host") or url.netloc
    server = urllib.parse.urlsplit(f"//{host}")
    # With an underscore, one header could pass for another.
    names = (name for name in request.headers if "_" not in name)
    headers = {name.upper().replace("-", "_"): request.headers[name] for name in names}
    bare = ("CONTENT_TYPE", "CONTENT_LENGTH")
    return {name if name in bare else f"HTTP_{name}": value for name, value in headers.items()} | {
        "REQUEST_METHOD": request.method,
        "SCRIPT_NAME": _unquoted(request.headers.get("x-forwarded-prefix", "")).rstrip("/"),
        "PATH_INFO": _unquoted(url.path),
        "QUERY_STRING": url.query,
        "REMOTE_ADDR": _forwarded(request, "for"),
        "HTTP_HOST": host,
        "SERVER_NAME": server.hostname or "",
        "SERVER_PORT": str(server.port or (443 if scheme == "https" else 80)),
        "SERVER_PROTOCOL": "HTTP/1.1",
        "wsgi.version": (1, 0),
        "wsgi.url_scheme": scheme,
        "wsgi.input": request.stream,
        "wsgi.input_terminated": True,
        "wsgi.errors": sys.stderr,
        "wsgi.multithread": False,
        "wsgi.multiprocess": True,
        "wsgi.run_once": True,
    }


def respond(application: Callable[..., Iterable[bytes]], request: Request) -> Response:
    head: _Head | None = None
    written: list[bytes] = []
    is_sent = False

    def start_response(status: str, headers: list[tuple[str, str]], failure: Any = None) -> Any:
        nonlocal head
        if failure and is_sent:
            raise failure[1]
        head = _Head(int(status[:3]), headers)
        return written.append

    def pieces() -> Iterator[bytes]:
        result = application(_environment(request), start_response)
        try:
            for piece in result:
                written.append(piece)
                yield b"".join(written)
                written.clear()
            yield b"".join(written)
        finally:
            if hasattr(result, "close"):
                result.close()

    def body(first: bytes) -> Iterator[bytes]:
        yield first
        yield from rest

    # The application may put off its head until it has something to send.
    rest = pieces()
    first = next(filter(None, rest), b"")
    if head is None:
        raise RuntimeError("the WSGI application did not call start_response")
    is_sent = True
    return Response(body(first), head.status, head.headers)
