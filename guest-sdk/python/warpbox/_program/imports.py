"""Reads the `import` statements of a project's sources, without running them."""

import ast
import os
from collections.abc import Iterator, Mapping

type Statement = ast.Import | ast.ImportFrom

_CATCH_ALL = {"ImportError", "ModuleNotFoundError", "Exception", "BaseException"}


def absolute_names(tree: ast.AST) -> Iterator[str]:
    """The modules that it may import, other than relatively. Some turn out to be attributes."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level == 0:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def _mentions(tree: ast.AST, names: set[str]) -> bool:
    return any(getattr(node, "id", getattr(node, "attr", None)) in names for node in ast.walk(tree))


def _is_optional(node: ast.AST) -> bool:
    """Whether the program goes on if an import in this statement's body cannot work."""
    match node:
        case ast.Try(handlers=handlers):
            return any(handler.type is None or _mentions(handler.type, _CATCH_ALL) for handler in handlers)
        case ast.With(items=items):
            return any(_mentions(item, {"suppress"}) and _mentions(item, _CATCH_ALL) for item in items)
        case ast.If(test=test):
            return _mentions(test, {"TYPE_CHECKING"})
    return False


def _required(tree: ast.AST) -> Iterator[Statement]:
    waiting = [tree]
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield node
        elif not _is_optional(node):
            waiting += ast.iter_child_nodes(node)
        elif isinstance(node, ast.If):
            waiting += node.orelse


def _possible_sources(path: str, statement: Statement) -> Iterator[str]:
    """The files that a statement of the file `path` runs, if they are the project's."""
    names = [alias.name for alias in statement.names]
    base = "/"
    if isinstance(statement, ast.ImportFrom):
        names = [f"{statement.module or ''}.{name}" for name in names]
        if statement.level:
            base = os.path.normpath(os.path.join(path, *[".."] * statement.level))
    for name in names:
        stem = base
        for part in filter(None, name.split(".")):
            stem = os.path.join(stem, part)
            yield from (f"{stem}/__init__.py", f"{stem}.py")


def required_from_outside(main: str, trees: Mapping[str, ast.AST]) -> Iterator[tuple[str, Statement]]:
    """Each import of a library that `main` cannot do without, itself or through the project's other files."""
    seen = {main}
    waiting = [main]
    while waiting:
        path = waiting.pop()
        for statement in _required(trees[path]):
            own = {source for source in _possible_sources(path, statement) if source in trees}
            waiting += sorted(own - seen)
            seen |= own
            if isinstance(statement, ast.Import):
                # Of `import a, b`, only one may be the project's.
                for alias in statement.names:
                    single = ast.copy_location(ast.Import([alias]), statement)
                    if not any(source in trees for source in _possible_sources(path, single)):
                        yield path, single
            elif not own and statement.level == 0:
                yield path, statement
