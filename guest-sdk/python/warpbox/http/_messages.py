"""Requests and responses."""

import collections.abc
import io
import json
import re
import urllib.parse
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from functools import cached_property
from typing import Any, BinaryIO

from .._dtypes import flat_bytes

type Pairs = Mapping[str, str] | Iterable[tuple[str, str]]

PIECE_BYTES = 64 << 10


class Headers(MutableMapping[str, str]):
    """Names ignore case. A repeated one gives its values joined by commas, and `pairs` has each."""

    def __init__(self, pairs: Pairs = ()) -> None:
        items: Iterable[tuple[str, str]]
        if isinstance(pairs, (list, tuple)):
            items = pairs
        elif isinstance(pairs, Headers):
            items = pairs.pairs
        elif isinstance(pairs, Mapping):
            items = pairs.items()
        else:
            items = pairs
        self.pairs: list[tuple[str, str]] = [(name.lower(), str(value)) for name, value in items]

    def __getitem__(self, name: str) -> str:
        values = [value for key, value in self.pairs if key == name.lower()]
        if not values:
            raise KeyError(name)
        return ("; " if name.lower() == "cookie" else ", ").join(values)

    def __setitem__(self, name: str, value: str) -> None:
        self._remove(name)
        self.add(name, value)

    def __delitem__(self, name: str) -> None:
        if name not in self:
            raise KeyError(name)
        self._remove(name)

    def _remove(self, name: str) -> None:
        self.pairs = [pair for pair in self.pairs if pair[0] != name.lower()]

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name.lower() in dict(self.pairs)

    def __iter__(self) -> Iterator[str]:
        return iter(dict(self.pairs))

    def __len__(self) -> int:
        return len(dict(self.pairs))

    def __repr__(self) -> str:
        return f"Headers({self.pairs})"

    def add(self, name: str, value: str) -> None:
        self.pairs.append((name.lower(), str(value)))


def _as_bytes(piece: str | collections.abc.Buffer) -> memoryview:
    return flat_bytes(memoryview(piece.encode() if isinstance(piece, str) else piece))


def _as_list(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else json.JSONEncoder().default(value)


def _as_json(value: Any) -> bytes:
    """JSON has no NaN or infinity. They become `null`, as in JavaScript."""
    text = json.dumps(value, default=_as_list)
    if "NaN" in text or "Infinity" in text:
        # Strings are matched too, so that the same words inside them are passed over.
        tokens = r'("(?:[^"\\]|\\.)*+")|NaN|-?Infinity'
        text = re.sub(tokens, lambda token: token[1] or "null", text)
    return text.encode()


class Message:
    """A body is text, bytes, a `dict` or `list` to send as JSON, a file, or an iterator of text or bytes."""

    def __init__(self, body: Any, headers: Pairs) -> None:
        self.headers = Headers(headers)
        if isinstance(body, str):
            self._suggest_type("text/plain; charset=utf-8")
            body = memoryview(body.encode())
        elif isinstance(body, (dict, list, tuple, int, float)) or getattr(body, "shape", None) == ():
            self._suggest_type("application/json")
            body = memoryview(_as_json(body))
        elif body is None or isinstance(body, collections.abc.Buffer):
            body = _as_bytes(b"" if body is None else body)
        elif not isinstance(body, Iterable):
            raise TypeError(f"a body is text, bytes, JSON, a file or an iterator, not {type(body).__name__}")
        self._source: Any = body

    def _suggest_type(self, content_type: str) -> None:
        if "content-type" not in self.headers:
            self.headers.add("content-type", content_type)

    @property
    def _length(self) -> int | None:
        return self._source.nbytes if isinstance(self._source, memoryview) else None

    def _pieces(self) -> Iterator[memoryview]:
        source = self._source
        if isinstance(source, memoryview):
            yield source
        elif hasattr(source, "read"):
            while piece := getattr(source, "read1", source.read)(PIECE_BYTES):
                yield _as_bytes(piece)
        else:
            yield from map(_as_bytes, source)

    @cached_property
    def body(self) -> bytes:
        """All that has not been read from `stream`."""
        whole = b"".join(self._pieces())
        self._source = memoryview(whole)
        return whole

    @cached_property
    def stream(self) -> BinaryIO:
        """The body as a file, to read it piece by piece."""
        return self._source if isinstance(self._source, io.BufferedReader) else io.BytesIO(self.body)

    @property
    def text(self) -> str:
        """The body as UTF-8, with a replacement for each byte that is not."""
        return self.body.decode("utf-8", "replace").removeprefix("\ufeff")

    def json(self) -> Any:
        return json.loads(self.body)


class Request(Message):
    def __init__(self, method: str, url: str, body: Any = None, headers: Pairs = ()) -> None:
        super().__init__(body, headers)
        self.method = method
        self.url = url

    @property
    def path(self) -> str:
        return urllib.parse.unquote(urllib.parse.urlsplit(self.url).path)

    @cached_property
    def query(self) -> dict[str, str]:
        """The last value of each name."""
        return dict(urllib.parse.parse_qsl(urllib.parse.urlsplit(self.url).query, keep_blank_values=True))

    def __repr__(self) -> str:
        return f"<Request {self.method} {self.url}>"


class Response(Message):
    def __init__(self, body: Any = None, status: int = 200, headers: Pairs = ()) -> None:
        super().__init__(body, headers)
        self.status = status

    def __repr__(self) -> str:
        return f"<Response {self.status}>"
