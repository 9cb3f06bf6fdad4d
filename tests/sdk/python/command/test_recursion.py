"""Each way of recursing passes through the interpreter's C code, and so uses the guest's stack."""

import functools
import json
import re
import sys
import unittest


def through_cache(depth):
    @functools.cache
    def step(left):
        return left and step(left - 1)

    step(depth)


def through_constructor(depth):
    class Chain:
        def __init__(self, left):
            self.rest = left and Chain(*[left - 1])

    Chain(depth)


def through_map(depth):
    return depth and list(map(through_map, [depth - 1]))


def through_generator(depth):
    return depth and sum(through_generator(left) for left in [depth - 1])


def through_substitution(depth):
    return depth and re.sub("a", lambda _: through_substitution(depth - 1) or "", "a")


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


# With the Python frames that each level takes.
CALLS = {
    through_cache: 1,
    through_constructor: 1,
    through_map: 1,
    through_generator: 2,
    through_substitution: 3,
}
DATA = (
    lambda depth: json.loads("[" * depth + "]" * depth),
    lambda depth: json.dumps(nested(depth)),
    lambda depth: repr(nested(depth)),
    lambda depth: nested(depth) == nested(depth),
    lambda depth: compile("a" + "+a" * depth, "sum", "eval"),
)
MOST = sys.getrecursionlimit() - 50


class Recursion(unittest.TestCase):
    def test_it_works_up_to_the_default_limit(self):
        for recurse, frames in CALLS.items():
            recurse(MOST // frames)
        for recurse in DATA:
            recurse(MOST)

    def test_it_is_an_exception_past_that_limit(self):
        for recurse in CALLS:
            self.assertRaises(RecursionError, recurse, 2 * MOST)

    def test_it_is_an_exception_whatever_the_limit(self):
        self.addCleanup(sys.setrecursionlimit, sys.getrecursionlimit())
        sys.setrecursionlimit(10**7)
        for recurse in (*CALLS, *DATA):
            self.assertRaises(RecursionError, recurse, 70_000)


unittest.main()
