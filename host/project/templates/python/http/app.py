"""Answers with 3x + 2 for each number in the request's body, or for 1, 2 and 3 if it has none."""

from collections.abc import Iterator

from warpbox import Buffer, Module, Shape
from warpbox.http import Request, Response

saxpy = Module.from_file("kernels.ptx").kernel("saxpy")


def numbers(text: str) -> Iterator[float]:
    for word in text.split():
        try:
            yield float(word)
        except ValueError:
            continue


def handle(request: Request) -> Response:
    x = Buffer(list(numbers(request.text)) or [1, 2, 3], "float32")
    y = Buffer([2] * len(x), "float32")
    saxpy.launch(Shape.covering(len(x)), len(x), 3.0, x, y)
    return Response("3x + 2 = " + " ".join(f"{value:.7g}" for value in y) + "\n")
