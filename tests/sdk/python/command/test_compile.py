import dataclasses
import math
import unittest
from typing import NamedTuple

import warpbox
import warpbox.numpy as np


class Pair(NamedTuple):
    first: object
    second: object


class Compile(unittest.TestCase):
    def test_it_traces_once_for_each_form_of_its_arguments(self):
        traces = []

        @warpbox.compile
        def scaled(x, factor=2):
            """The documentation stays."""
            traces.append(factor)
            return x * factor

        for start in range(3):
            self.assertEqual(scaled(np.arange(start, start + 2)).tolist(), [2 * start, 2 * start + 2])
        self.assertEqual(
            (traces, scaled.__name__, scaled.__doc__), ([2], "scaled", "The documentation stays.")
        )
        x = np.array([1], "int8")
        for _ in range(2):
            got = [scaled(x, factor) for factor in (1, 1.0, True, 0.0, -0.0, math.nan)]
            self.assertEqual(str([one.item() for one in got]), "[1, 1.0, 1, 0.0, -0.0, nan]")
        self.assertEqual(len(traces), 7)
        self.assertEqual([scaled(x, np.int8(factor)).item() for factor in (3, 4)], [3, 4])
        self.assertEqual(len(traces), 8)

    def test_the_cache_drops_what_has_gone_unused_for_longest(self):
        traces = []
        shifted = warpbox.compile(lambda x, shift: traces.append(shift) or x + shift)
        x = np.zeros(1)
        for shift in range(1, 70):
            self.assertEqual((shifted(x, 0).item(), shifted(x, shift).item()), (0, shift))
        shifted(x, 1)
        self.assertEqual((traces.count(0), traces.count(1)), (1, 2))

    def test_arrays_may_be_nested(self):
        @warpbox.compile
        def layer(weights, xs, *, bias):
            y = xs[0] @ weights["w"] + bias
            return {"y": [y], "sums": Pair(y.sum(), np.asarray(xs[1].second + 1)), "name": weights["name"]}

        for scale in (1, 2):
            xs = [np.ones(2), Pair(None, np.float32(scale))]
            got = layer({"w": scale * np.eye(2), "name": "one"}, xs, bias=np.arange(2))
            self.assertEqual((got["y"][0].tolist(), got["name"]), ([scale, scale + 1], "one"))
            self.assertEqual(repr(got["sums"].first), f"np.float64({2 * scale + 1}.0)")
            self.assertEqual(repr(got["sums"].second), f"array({scale + 1}., dtype=float32)")

    def test_results_are_their_own_and_outer_arrays_are_read_anew(self):
        weights = np.ones(2)

        @warpbox.compile
        def weighted(x):
            made = np.zeros(3)
            made[1:] = x * weights
            return made

        first = weighted(np.array([1, 2]))
        weights[0] = 10
        second = weighted(np.array([[3, 0], [4, 0]])[:, 0])
        first[0] = 5
        self.assertEqual((first.tolist(), second.tolist()), ([5, 1, 2], [0, 30, 4]))

    def test_one_compiled_function_may_call_another(self):
        double = warpbox.compile(lambda x: x * 2)
        quadruple = warpbox.compile(lambda x: double(double(x)))
        self.assertEqual(
            [function(np.arange(2)).tolist() for function in (quadruple, double)], [[0, 4], [0, 2]]
        )

    def test_indices_are_checked_in_each_call(self):
        pick = warpbox.compile(lambda x, places: (x[places], x[x.argmax()]))
        picked, largest = pick(np.array([5, 7, 6]), np.array([2, -3]))
        self.assertEqual((picked.tolist(), largest), ([6, 5], 7))
        self.assertRaises(IndexError, pick, np.array([5, 7, 6]), np.array([0, 3]))

    def test_what_cannot_be_replayed_raises_and_ends_the_trace(self):
        outer = np.zeros(2)
        for function in [
            lambda x: x if x.sum() > 0 else -x,
            lambda x: x[x > 0],
            lambda x: np.unique(x),
            lambda x: x.fill(0),
            lambda x: outer.fill(1),
            lambda x: x * float(outer[0]),
            lambda x: x + np.random.default_rng(0).random(2),
        ]:
            with self.assertRaises(ValueError) as caught:
                warpbox.compile(function)(np.ones(2))
            self.assertEqual(caught.exception.details["kind"], "traced")
        self.assertRaises(ZeroDivisionError, warpbox.compile(lambda x: 1 / 0), outer)
        self.assertEqual(
            warpbox.compile(lambda x: (x + 1, str(x)))(outer)[1], "<traced float64 of shape (2,)>"
        )
        self.assertEqual(outer.tolist(), [0, 0])

    def test_values_that_could_hide_an_array_are_refused(self):
        @dataclasses.dataclass
        class Box:
            content: object

        x = np.ones(1)
        self.assertRaisesRegex(TypeError, "hashable", warpbox.compile(lambda box: box.content), Box(x))
        self.assertRaisesRegex(TypeError, "not a Box", warpbox.compile(Box), x)
        self.assertRaisesRegex(TypeError, "asarray", warpbox.compile(np.asarray), warpbox.Buffer([1]))


unittest.main()
