"""Between our messages and those of `wasi:http`."""

import collections.abc
import io
import operator
import urllib.parse
import weakref
from contextlib import AbstractContextManager
from typing import Any

from componentize_py_types import Err, Ok
from wit_world.imports import outgoing_handler, streams, types

from .. import _native
from .._handles import number_of, text
from ._messages import PIECE_BYTES, Message, Pairs, Request, Response

_URL_MARKS = "%/?:@!$&'()*+,;=[]"


class _Incoming(io.RawIOBase):
    def __init__(self, message: types.IncomingRequest | types.IncomingResponse) -> None:
        body = message.consume()
        self._stream = body.stream()
        # The collector drops the handles of a dead cycle in any order. This keeps them out of one.
        self._drop = weakref.finalize(self, _drop_in_order, self._stream, body, message)

    def readable(self) -> bool:
        return True

    def readinto(self, target: collections.abc.Buffer) -> int:
        view = memoryview(target).cast("B")
        try:
            piece = self._stream.blocking_read(view.nbytes)
            # The host may return no bytes before the end, which Python would take for the end.
            while view.nbytes and not piece:
                piece = self._stream.blocking_read(view.nbytes)
        except Err as error:
            if isinstance(error.value, streams.StreamError_Closed):
                return 0
            raise ConnectionError(f"the body was broken off: {error.value.value.to_debug_string()}") from None
        view[: len(piece)] = piece
        return len(piece)

    def close(self) -> None:
        self._drop()
        super().close()


def _drop_in_order(*handles: AbstractContextManager[Any]) -> None:
    """The host wants a stream dropped before its body, and that before its message."""
    for handle in handles:
        handle.__exit__(None, None, None)


def _incoming(message: types.IncomingRequest | types.IncomingResponse) -> tuple[io.BufferedReader, Pairs]:
    with message.headers() as fields:
        headers = [(name, value.decode("latin-1")) for name, value in fields.entries()]
    return io.BufferedReader(_Incoming(message), PIECE_BYTES), headers


def receive(request: types.IncomingRequest) -> Request:
    method = request.method()
    name = method.value if isinstance(method, types.Method_Other) else _case(method).upper()
    scheme = "https" if isinstance(request.scheme(), types.Scheme_Https) else "http"
    url = f"{scheme}://{request.authority() or 'localhost'}{request.path_with_query() or '/'}"
    return Request(name, url, *_incoming(request))


def _case(variant: object) -> str:
    """The name of a variant's case, such as `Get` for the bindings' `Method_Get`."""
    return type(variant).__name__.partition("_")[2]


def _fields(message: Message, length: int | None) -> types.Fields:
    """Headers that belong to the connection are the host's to set, and are left out."""
    pairs = message.headers.pairs
    if length is not None and "content-length" not in message.headers:
        pairs = [*pairs, ("content-length", str(length))]
    fields = types.Fields()
    for name, value in pairs:
        try:
            fields.append(text(name, "a header's name"), value.encode("latin-1"))
        except Err as error:
            if isinstance(error.value, types.HeaderError_Forbidden):
                continue
            raise ValueError(f"the header {name!r} has a character that HTTP does not allow") from None
    return fields


def response_head(response: Response) -> types.OutgoingResponse:
    status = operator.index(response.status)
    if not 200 <= status <= 599:
        raise ValueError(f"a response's status is from 200 to 599, not {status}")
    head = types.OutgoingResponse(_fields(response, None if status in (204, 304) else response._length))
    head.set_status_code(status)
    return head


def _wait_for_room(stream: streams.OutputStream) -> int:
    """Returns how many bytes it takes now. There is usually room at once, which spares making a pollable."""
    while not (size := stream.check_write()):
        with stream.subscribe() as room:
            room.block()
    return size


def write_body(body: types.OutgoingBody, message: Message) -> None:
    try:
        with body.write() as stream:
            for piece in message._pieces():
                while piece:
                    size = _wait_for_room(stream)
                    if not _native.write_stream(number_of(stream), piece[:size]):
                        raise BrokenPipeError(
                            "the other end left, or the body is longer than its header says"
                        )
                    piece = piece[size:]
        # There is no flush: it would fail if the last announced byte has gone, which closes the stream.
        types.OutgoingBody.finish(body, None)
    except Err as error:
        raise BrokenPipeError(f"the body was not delivered: {_case(error.value)}") from None


def _request_head(request: Request) -> types.OutgoingRequest:
    url = urllib.parse.urlsplit(text(request.url, "the URL"))
    wrong = ValueError(
        f"{request.method} {request.url!r} is not a request such as GET 'https://example.com/'"
    )
    if url.scheme not in ("http", "https") or not url.netloc:
        raise wrong
    target = (url.path or "/") + (f"?{url.query}" if url.query else "")
    head = types.OutgoingRequest(_fields(request, request._length))
    try:
        head.set_method(types.Method_Other(text(request.method, "the method").upper()))
        head.set_scheme(types.Scheme_Https() if url.scheme == "https" else types.Scheme_Http())
        head.set_authority(url.netloc)
        head.set_path_with_query(urllib.parse.quote(target, _URL_MARKS))
    except Err:
        raise wrong from None
    return head


def send(method: str, url: str, body: Any = None, headers: Pairs = ()) -> Response:
    """Sends a request, and waits for the response's head. The host must be on the tenant's allow-list."""
    request = Request(method, url, body, headers)
    head = _request_head(request)
    sink = head.body()
    broken = None
    try:
        pending = outgoing_handler.handle(head, None)
    except Err as error:
        raise ConnectionError(f"{method} {url} failed: {_case(error.value)}") from None
    try:
        write_body(sink, request)
    except BrokenPipeError as error:
        broken = error
    with pending.subscribe() as arrival:
        arrival.block()
    # A refusal says more than the broken body that it causes.
    match pending.get():
        case Ok(Ok(response)) if broken is None or response.status() >= 400:
            status = response.status()
            stream, pairs = _incoming(response)
            return Response(stream, status, pairs)
        case Ok(Err(code)):
            raise ConnectionError(f"{method} {url} failed: {_case(code)}")
    raise broken or ConnectionError(f"{method} {url} got no response")
