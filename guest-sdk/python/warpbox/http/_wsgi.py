"""Calls a WSGI application (PEP 3333)."""

import sys
import urllib.parse
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ._messages import Request, Response


def _environment(request: Request) -> dict[str, Any]:
    url = urllib.parse.urlsplit(request.url)
    # With an underscore, one header could pass for another.
    names = (name for name in request.headers if "_" not in name)
    headers = {name.upper().replace("-", "_"): request.headers[name] for name in names}
    bare = ("CONTENT_TYPE", "CONTENT_LENGTH")
    return {name if name in bare else f"HTTP_{name}": value for name, value in headers.items()} | {
        "REQUEST_METHOD": request.method,
        "SCRIPT_NAME": "",
        "PATH_INFO": urllib.parse.unquote_to_bytes(url.path).decode("latin-1"),
        "QUERY_STRING": url.query,
        "HTTP_HOST": url.netloc,
        "SERVER_NAME": url.hostname or "",
        "SERVER_PORT": str(url.port or (443 if url.scheme == "https" else 80)),
        "SERVER_PROTOCOL": "HTTP/1.1",
        "wsgi.version": (1, 0),
        "wsgi.url_scheme": url.scheme,
        "wsgi.input": request.stream,
        "wsgi.input_terminated": True,
        "wsgi.errors": sys.stderr,
        "wsgi.multithread": False,
        "wsgi.multiprocess": True,
        "wsgi.run_once": True,
    }


def respond(application: Callable[..., Iterable[bytes]], request: Request) -> Response:
    head: list[Any] = []
    written: list[bytes] = []
    is_sent = False

    def start_response(status: str, headers: list[tuple[str, str]], failure: Any = None) -> Any:
        if failure and is_sent:
            raise failure[1]
        head[:] = int(status[:3]), headers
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
    if not head:
        raise RuntimeError("the WSGI application did not call start_response")
    is_sent = True
    return Response(body(first), *head)
