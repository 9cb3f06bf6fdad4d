"""The cases of `statements.txt`."""

import ast
import re
from pathlib import Path

import numpy as np
import outcomes
from program import namespace

TOLERANCES = {"float16": (2e-3, 2e-3), "float32": (1e-5, 1e-6), "float64": (1e-11, 1e-12)}


def case(text, given):
    steps = ast.parse(text).body
    if isinstance(steps[-1], ast.Expr):
        steps[-1] = ast.parse(f"result = {ast.unparse(steps[-1])}")
    names = set(re.findall(r"\w+", text))
    lines = [line for name, line in given.items() if name in names]
    lines.append("\n".join(map(ast.unparse, steps)))
    values = namespace()
    try:
        exec("\n".join(lines), values)  # noqa: S102
    except outcomes.errors(np) as error:
        assert text.endswith("# raises"), f"NumPy raises {error!r} for {text}"
        return {"lines": lines, "error": outcomes.error_names(np, error), "results": {}}
    assert not text.endswith("# raises"), f"NumPy does not raise for {text}"
    result = {"value": outcomes.describe(np, values["result"]), "tolerances": TOLERANCES, "texts": []}
    return {"lines": lines, "error": [], "results": {"result": result}}


def cases():
    given = {}
    for line in Path(__file__).with_name("statements.txt").read_text("utf-8").splitlines():
        if line.startswith("given "):
            given[line.split()[1]] = line.removeprefix("given ")
        elif line and not line.startswith("#"):
            yield case(line.replace(" ¶ ", "\n"), given)
