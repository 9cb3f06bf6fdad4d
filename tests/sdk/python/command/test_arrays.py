"""What the random programs of `compare.py` do not reach. The values are NumPy's."""

import copy
import json
import math
import pickle
import unittest
from array import array

import warpbox.numpy as np
from warpbox import Buffer


class Arrays(unittest.TestCase):
    def assertHolds(self, got, dtype, values):
        self.assertEqual((got.dtype, got.tolist()), (dtype, values))

    def test_arrays_come_from_each_kind_of_source(self):
        self.assertHolds(np.array([[1, 2], (3, True)]), "int32", [[1, 2], [3, 1]])
        self.assertHolds(np.array([[], []]), "float64", [[], []])
        self.assertHolds(np.array([1.9, -1.9], int), "int32", [1, -1])
        self.assertHolds(np.array([np.ones(2), [3, 4]]), "float64", [[1, 1], [3, 4]])
        self.assertHolds(np.asarray(array("f", [0.5])), "float32", [0.5])
        self.assertHolds(np.asarray(array("q", [7])), "int32", [7])
        self.assertHolds(
            np.asarray(memoryview(array("i", range(2))).cast("B").cast("i", (2, 1))), int, [[0], [1]]
        )
        self.assertHolds(np.asarray(Buffer([1, 2], "uint8"), float), "float64", [1, 2])
        self.assertHolds(np.frombuffer(array("d", [1, 2, 3]), count=1, offset=8), "float64", [2])
        self.assertHolds(np.float32(2) * [1, 2], "float64", [2, 4])
        self.assertHolds(np.arange(1, 0, -0.25), "float64", [1, 0.75, 0.5, 0.25])
        self.assertHolds(np.linspace(0, 0.3, 4)[-1], "float64", 0.3)
        self.assertHolds(np.eye(2, 3, 1, int), "int32", [[0, 1, 0], [0, 0, 1]])
        self.assertHolds(np.hstack([np.vstack([1, 2]), [[3], [4]]]), "int32", [[1, 3], [2, 4]])

    def test_bad_sources_raise(self):
        endless = []
        endless.append(endless)
        for source, error in [([[1], [2, 3]], ValueError), ([1, [2]], ValueError), (endless, ValueError)]:
            self.assertRaises(error, np.array, source)
        for source, error in [(["a"], TypeError), (None, TypeError), ([2**31], OverflowError)]:
            self.assertRaises(error, np.array, source)
        self.assertRaises(TypeError, np.zeros, 2, "int64")
        self.assertRaises(ValueError, np.zeros, -1)
        self.assertRaises(ValueError, np.zeros, 2**70)
        self.assertRaises(IndexError, np.zeros(2).__getitem__, 2**70)
        self.assertRaises(np.AxisError, np.zeros(2).sum, 2**40)

    def test_a_refusal_says_what_to_do(self):
        self.assertRaisesRegex(OverflowError, "int32; .* float64", np.array, [2**40])
        self.assertRaisesRegex(OverflowError, "write it as a float", np.less, np.arange(2), 2**70)
        self.assertRaisesRegex(AttributeError, "no 'random'; .*Python's `random`", getattr, np, "random")
        self.assertRaisesRegex(AttributeError, "no 'cumsum'; .*kernel", getattr, np, "cumsum")
        self.assertRaisesRegex(TypeError, r"^max\(\) ", np.max, [1], 0, np.zeros(()))

    def test_a_buffer_is_taken_as_it_is_then(self):
        buffer = Buffer([1, 2])
        taken = np.asarray(buffer)
        buffer.fill(0)
        self.assertHolds(taken, "int32", [1, 2])

    def test_views_and_their_parents_see_each_other(self):
        a = np.zeros((2, 3), int)
        column = a.T[1]
        flat = a.ravel()
        kept = copy.copy(a)
        element = a[0, 1]
        a[0][1] = 5
        column += 1
        np.add(flat[-1:], 2, out=flat[-1:])
        self.assertEqual([a.tolist(), column.tolist()], [[[0, 6, 0], [0, 1, 2]], [6, 1]])
        self.assertEqual((int(kept.sum()), int(element)), (0, 0))
        self.assertRaises(ValueError, np.broadcast_to(a, (2, 2, 3)).fill, 1)

    def test_a_long_chain_of_views_does_not_recurse(self):
        tail = whole = np.zeros(1500, int)
        for _ in range(1200):
            tail = tail[1:]
        whole += 3
        self.assertEqual(int(tail[0]), 3)

    def test_a_single_element_acts_as_a_number(self):
        total = before = np.arange(4).sum()
        total += 1
        self.assertEqual((f"{total / 2:.2f}", [0] * before, round(total / 3, 1)), ("3.50", [0] * 6, 2.3))
        self.assertEqual((repr(total / 2), str(total), {before: 1}.keys()), ("np.float64(3.5)", "7", {6}))
        self.assertEqual((before * [0], (0,) * before, math.trunc(total / 2)), ([0] * 6, (0,) * 6, 3))
        self.assertEqual(json.dumps({"mean": total / 2, "any": total > 0}), '{"mean": 3.5, "any": true}')
        self.assertRaises(TypeError, json.dumps, np.zeros(1))
        self.assertRaises(ValueError, bool, np.zeros(2))
        self.assertRaises(TypeError, len, total)

    def test_arrays_leave_in_each_form(self):
        a = np.arange(4.0).reshape(2, 2).T
        self.assertEqual((a.toarray(), a.tobuffer().tolist()), (array("d", [0, 2, 1, 3]), [0, 2, 1, 3]))
        self.assertEqual(memoryview(a).tolist(), [row.tolist() for row in a])
        self.assertTrue(np.array_equal(pickle.loads(pickle.dumps(a)), a))
        self.assertFalse(np.allclose(a, a.T))
        self.assertEqual(str(np.arange(1 << 30)[:: 1 << 18] >> 18), "[   0    1    2 ... 4093 4094 4095]")

    def test_functions_that_are_made_of_others(self):
        self.assertHolds(np.round(np.array([1.26, 15.0]), 1), "float64", [1.3, 15])
        self.assertHolds(np.round(np.array([15, 26]), -1), "int32", [20, 30])
        self.assertHolds(np.std([[1, 3], [2, 2]], axis=1), "float64", [1, 0])
        self.assertHolds(np.var([1, 2, 3], ddof=1), "float64", 1)
        self.assertHolds(np.outer([1, 2], [3]), "int32", [[3], [6]])
        self.assertHolds(np.count_nonzero([0.5, 0, -1]), "int32", 2)
        self.assertHolds(np.ones(1) * 10**30, "float64", [1e30])


unittest.main()
