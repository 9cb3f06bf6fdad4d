import contextlib
import copy
import io
import itertools
import json
import math
import os
import time
import unittest
from array import array
from typing import NamedTuple

import warpbox
import warpbox.numpy as np
from helpers.kernels import saxpy
from warpbox import Buffer, Shape, offload

MODES = ("auto", "cpu", "gpu", "check")
NAMES = itertools.count()


def roots(xs, scale=1.0):
    """The documentation stays."""
    return [scale * math.sqrt(x) for x in xs]


def roots_twin(xs, scale=1.0):
    return scale * np.sqrt(xs)


class Offload(unittest.TestCase):
    def test_callers_see_the_same_in_every_mode(self):
        for mode in MODES:
            function = offload(roots_twin, mode=mode)(roots)
            self.assertEqual((function.__name__, function.__doc__), ("roots", roots.__doc__))
            for _ in range(6):
                self.assertEqual(function(function(xs=[16, 81], scale=1)), [2, 3])
            self.assertEqual(function([]), [])

    def test_a_result_on_the_device_acts_as_a_list(self):
        fresh = lambda: offload(roots_twin, mode="gpu")(roots)([4.0, 9.0])
        self.assertIsInstance(fresh(), list)
        self.assertEqual((len(fresh()), sum(fresh()), fresh()[-1], repr(fresh())), (2, 5, 3, "[2.0, 3.0]"))
        self.assertEqual(
            ([1] + fresh() + fresh(), array("d", fresh())), ([1, 2, 3, 2, 3], array("d", [2, 3]))
        )
        self.assertEqual((json.dumps({"x": fresh()}), copy.deepcopy(fresh())), ('{"x": [2.0, 3.0]}', [2, 3]))
        self.assertRaises(TypeError, json.dumps, {1})
        changed = fresh()
        changed.append(16.0)
        changed[0] = changed[1] = 1.0
        self.assertEqual(offload(roots_twin, mode="gpu")(roots)(changed), [1, 1, 4])
        self.assertIs(type(offload(roots_twin, mode="gpu", lazy=False)(roots)([1.0])), list)

    def test_a_twin_may_launch_a_kernel(self):
        def twin(x):
            y = Buffer.zeros(len(x))
            saxpy.launch(Shape.covering(len(x)), len(x), 3, x, y)
            return y

        for mode in MODES:
            triple = offload(twin, mode=mode)(lambda x: array("f", [3 * value for value in x]))
            result = triple(triple(array("f", [1, 2])))
            self.assertIsInstance(result, array)
            self.assertEqual((result, bytes(result)), (array("f", [9, 18]), bytes(array("f", [9, 18]))))

    def test_results_keep_their_form(self):
        class Summary(NamedTuple):
            rows: list
            largest: int

        for mode in MODES:

            @offload(lambda grid: (grid.T, grid.max()), mode=mode)
            def summary(grid) -> tuple[list[tuple[int, ...]], int]:
                return Summary(list(zip(*grid)), max(map(max, grid)))

            for _ in range(6):
                rows, largest = summary([[1, 2], [3, 4]])
                self.assertEqual((rows, largest, type(largest)), ([(1, 3), (2, 4)], 4, int))

    def test_what_a_twin_assigns_reaches_the_caller(self):
        def twin(xs):
            xs[xs < 0] = 0

        for mode in MODES:

            @offload(twin, mode=mode)
            def rectify(xs):
                xs[:] = [max(x, 0) for x in xs]

            xs = [1, -2]
            self.assertEqual((rectify(xs), xs), (None, [1, 0]))

            @offload(lambda rows: rows[0].__iadd__(1).sum(), mode=mode)
            def raise_first(rows):
                rows[0] = [x + 1 for x in rows[0]]
                return sum(rows[0])

            rows = np.eye(2)
            self.assertEqual((raise_first(rows), rows.tolist()), (3, [[2, 1], [0, 1]]))

    def test_check_mode_finds_a_wrong_twin(self):
        for twin in (lambda xs: np.sqrt(xs) + 1e-6, lambda xs: np.sqrt(xs)[1:], lambda xs: (xs, xs, xs), len):
            self.assertRaisesRegex(warpbox.Mismatch, "roots", offload(twin, mode="check")(roots), [1.0, 4.0])
        self.assertEqual(offload(lambda xs: np.sqrt(xs) + 1e-6, mode="check", atol=1e-5)(roots)([4.0]), [2])
        wrapping = offload(lambda xs: xs.sum(dtype="int32"), mode="check")(sum)
        self.assertRaisesRegex(warpbox.Mismatch, "2147483648.* on the CPU", wrapping, [2**30] * 2)
        self.assertRaises(ValueError, offload(roots_twin, mode="fast")(roots), [1.0])

    def test_the_automatic_choice_tries_both_and_keeps_a_much_faster_twin(self):
        sides = []

        def twin(xs):
            sides.append("gpu")
            return xs.sum()

        @offload(twin)
        def slow_sum(xs):
            sides.append("cpu")
            time.sleep(0.5)
            return sum(xs)

        self.assertEqual([slow_sum([1.0] * 100_000) for _ in range(12)], [100_000] * 12)
        self.assertGreater(sides.count("gpu"), sides.count("cpu"))

    def test_the_function_takes_the_place_of_a_twin_that_fails(self):
        def raises(xs):
            raise KeyError("no such thing")

        def is_refused(xs):
            return xs[1000]

        def faults(xs):
            y = Buffer.zeros(1)
            saxpy.launch(Shape.covering(3), 3, 1, xs, y)
            return np.asarray(y).sum()

        for twin, failure, words in [
            (raises, KeyError, "KeyError: 'no such thing'"),
            (is_refused, warpbox.InvalidArgument, "error[invalid-argument]"),
            (faults, warpbox.KernelFault, "error[kernel-fault]"),
        ]:
            calls = []

            def total(xs, calls=calls):
                calls.append(xs)
                return sum(xs)

            # The host keeps costs by name. With none yet, it chooses the GPU for an argument that is there.
            total.__qualname__ = twin.__name__
            xs = np.array([1, 2, 3], "float32")
            function = offload(twin)(total)
            with contextlib.redirect_stderr(io.StringIO()) as err:
                self.assertEqual([function(xs) for _ in range(5)], [6] * 5)
            self.assertEqual(len(calls), 5)
            self.assertEqual(err.getvalue().count("warning:"), 1)
            self.assertIn(f"{twin.__name__}` failed, so it ran on the CPU: {words}", err.getvalue())
            for mode in ("gpu", "check"):
                self.assertRaises(failure, offload(twin, mode=mode, lazy=False)(total), xs)

    def test_what_a_failed_twin_assigned_is_undone(self):
        def twin(xs, counts):
            xs += 100
            counts += 100
            raise KeyError("too late")

        @offload(twin)
        def increment(xs, counts):
            xs[:] = [x + 1 for x in xs]
            counts[0] += 1

        grid = np.zeros((2, 3))
        counts = [0]
        with contextlib.redirect_stderr(io.StringIO()) as err:
            increment(grid[1], counts)
        self.assertIn("too late", err.getvalue())
        self.assertEqual((grid.tolist(), counts), ([[0, 0, 0], [1, 1, 1]], [1]))

    def assertSameAnswers(self, function, twin, *cases, modes=MODES):
        """Each call gives what the function does, with the same types, or raises as it does. Nothing warns."""

        def outcome(function, argument):
            try:
                return repr(function(copy.deepcopy(argument)))
            except (ArithmeticError, ValueError) as error:
                return type(error)

        def fresh(mode):
            def reference(xs):
                return function(xs)

            # With no costs under its name, the host chooses the GPU for the first call of a large size.
            reference.__qualname__ = f"reference {next(NAMES)}"
            return offload(twin, mode=mode, size=lambda xs: 1 << 30)(reference)

        with contextlib.redirect_stderr(io.StringIO()) as err:
            for mode, argument in itertools.product(modes, cases):
                offloaded = fresh(mode)
                got = [outcome(offloaded, argument) for _ in range(3)]
                self.assertEqual(got, [outcome(function, argument)] * 3, mode)
        self.assertEqual(err.getvalue(), "")

    def test_integers_never_wrap(self):
        cases = [list(range(20_000)), [2**31, 2**31], [2**32, 1], [2**63, 1], [-(2**70)]]
        cases += [array("b", [100, -128]), array("i", [2**31 - 1]), array("Q", [2**64 - 1]), array("Q", [3])]
        self.assertSameAnswers(lambda xs: sum(x * x for x in xs), lambda xs: (xs * xs).sum(), *cases)
        compiled = warpbox.compile(lambda xs: (xs * xs).sum())
        self.assertSameAnswers(lambda xs: sum(x * x for x in xs), compiled, [3], [2**32])
        self.assertSameAnswers(math.prod, np.prod, list(range(1, 21)), list(range(1, 22)))
        self.assertSameAnswers(lambda xs: [x * 2**70 % 7 for x in xs], lambda xs: xs * 2**70 % 7, [3])
        self.assertSameAnswers(lambda xs: [6 // x for x in xs], lambda xs: 6 // xs, [-4, 2], [1, 0])

    def test_the_twin_runs_unless_its_integers_overflow(self):
        calls = []

        @offload(lambda xs: (xs * xs).sum(), mode="gpu")
        def squares(xs):
            calls.append(xs)
            return sum(x * x for x in xs)

        self.assertEqual([squares([2**31, 3]), squares([2**32]), squares([2])], [2**62 + 9, 2**64, 4])
        self.assertEqual(calls, [[2**32]])

    def test_narrow_arrays_compute_as_python_does(self):
        self.assertSameAnswers(lambda xs: xs[0] * xs[1], lambda xs: xs[0] * xs[1], array("f", [0.1, 3e38]))
        self.assertSameAnswers(
            lambda xs: array(xs.typecode, [x * 3 - 1 for x in xs]),
            lambda xs: xs * 3 - 1,
            *(array("f", [0.1]), array("h", [5]), array("b", [50]), array("B", [0])),
        )

        def double(xs):
            xs[0] *= 2
            return xs[0] - 1

        self.assertSameAnswers(double, double, array("b", [50]), array("b", [100]))

    def test_the_automatic_choice_leaves_to_python_what_arrays_do_otherwise(self):
        auto = {"modes": ["auto"]}
        self.assertSameAnswers(sum, np.sum, [], array("d"), **auto)
        self.assertSameAnswers(lambda xs: [x * x for x in xs], np.square, [2**30 + 1, 0.5], **auto)
        self.assertSameAnswers(lambda xs: sum(xs) / len(xs), np.mean, [], **auto)
        self.assertSameAnswers(lambda xs: [1 / x for x in xs], lambda xs: 1 / xs, [2.0], [0.0], **auto)
        self.assertSameAnswers(roots, roots_twin, [-1.0], [math.inf], **auto)

    def test_results_have_the_types_that_the_function_gave(self):
        self.addCleanup(os.environ.pop, "WARPBOX_OFFLOAD")
        floors = offload(lambda xs: (np.floor(xs), xs.max()))(lambda xs: (list(map(math.floor, xs)), max(xs)))
        for mode in ("cpu", "gpu"):
            os.environ["WARPBOX_OFFLOAD"] = mode
            self.assertEqual(repr([floors([1.5, 2.0]), floors([3])]), "[([1, 2], 2.0), ([3], 3)]")

    def test_a_kernel_gets_the_arguments_own_types_and_may_write_them(self):
        def twin(x, y):
            saxpy.launch(Shape.covering(len(x)), len(x), 1, x * 3, y)
            saxpy.launch(Shape.covering(len(x)), len(x), 1, x, y)

        def add_four(x, y):
            y[:] = array("f", [4 * a + b for a, b in zip(x, y)])

        for mode in MODES:
            y = array("f", [1, 1])
            offload(twin, mode=mode)(add_four)(memoryview(array("f", [1, 2])).toreadonly(), y)
            self.assertEqual(y, array("f", [5, 9]))


unittest.main()
