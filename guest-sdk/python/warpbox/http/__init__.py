"""HTTP functions for `warpbox serve`. `app.py` defines `handle`, or a WSGI application called `app`.

    def handle(request: Request) -> Response | str:
        return f"Hello, {request.query.get('name', 'world')}\\n"

`handle` returns a `Response`, or just its body. An exception goes to the log, and the caller gets a bare 500.
"""

import importlib.util

if importlib.util.find_spec("wit_world.imports.outgoing_handler") is None:
    raise ImportError("warpbox.http is for HTTP functions: set `http = true` in warpbox-guest.toml")

from ._messages import Headers, Request, Response
from ._wire import send

__all__ = ["Headers", "Request", "Response", "send"]
