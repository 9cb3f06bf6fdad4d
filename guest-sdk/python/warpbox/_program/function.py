"""Runs `app.py` at an instance's first request, and calls its `handle`, or its WSGI application."""

import functools
from typing import Any

from componentize_py_types import Ok
from wit_world import exports
from wit_world.imports import types

from ..http import Request, Response, _wire, _wsgi
from . import modules


@functools.cache
def _program() -> dict[str, Any]:
    return vars(modules.run_main("app"))


def _answer(request: Request) -> Response:
    program = _program()
    if callable(handle := program.get("handle")):
        answer = handle(request)
        return answer if isinstance(answer, Response) else Response(answer, 204 if answer is None else 200)
    if callable(application := program.get("application", program.get("app"))):
        return _wsgi.respond(application, request)
    raise TypeError("app.py must define `handle(request)`, or a WSGI application called `app`")


class IncomingHandler(exports.IncomingHandler):
    def handle(self, request: types.IncomingRequest, response_out: types.ResponseOutparam) -> None:
        try:
            response = _answer(_wire.receive(request))
            head = _wire.response_head(response)
        except BaseException as error:  # noqa: BLE001
            modules.report(error)
            response = Response(status=500)
            head = _wire.response_head(response)
        body = head.body()
        types.ResponseOutparam.set(response_out, Ok(head))
        try:
            _wire.write_body(body, response)
        except BaseException as error:  # noqa: BLE001
            # An unfinished body tells the caller that the response is not whole.
            modules.report(error)


modules.gather()
modules.seal()
