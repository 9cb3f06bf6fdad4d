"""What the comparisons with NumPy do not reach: the guest's own sources, bfloat16, and refusals."""

import copy
import json
import math
import pickle
import unittest
from array import array

import warpbox.numpy as np
from warpbox import Buffer, nn


class Arrays(unittest.TestCase):
    def assertHolds(self, got, dtype, values):
        self.assertEqual((got.dtype, got.tolist()), (dtype, values))

    def test_arrays_come_from_each_kind_of_source(self):
        self.assertHolds(np.array([[1, 2], (3, True)]), "int64", [[1, 2], [3, 1]])
        self.assertHolds(np.array([[], []]), "float64", [[], []])
        self.assertHolds(np.array([1.9, -1.9], int), "int64", [1, -1])
        self.assertHolds(np.array([np.ones(2), [3, 4]]), "float64", [[1, 1], [3, 4]])
        self.assertHolds(np.asarray(array("f", [0.5])), "float32", [0.5])
        self.assertHolds(np.asarray(array("q", [7])), "int64", [7])
        self.assertHolds(
            np.asarray(memoryview(array("i", range(2))).cast("B").cast("i", (2, 1))), "int32", [[0], [1]]
        )
        self.assertHolds(np.asarray(Buffer([1, 2], "uint8"), float), "float64", [1, 2])
        self.assertHolds(np.frombuffer(array("d", [1, 2, 3]), count=1, offset=8), "float64", [2])
        self.assertHolds(np.float32(2) * [1, 2], "float64", [2, 4])
        self.assertHolds(np.arange(1, 0, -0.25), "float64", [1, 0.75, 0.5, 0.25])
        self.assertHolds(np.linspace(0, 0.3, 4)[-1], "float64", 0.3)
        self.assertHolds(np.eye(2, 3, 1, int), "int64", [[0, 1, 0], [0, 0, 1]])
        self.assertHolds(np.hstack([np.vstack([1, 2]), [[3], [4]]]), "int64", [[1, 3], [2, 4]])

    def test_bad_sources_raise(self):
        endless = []
        endless.append(endless)
        for source in ([[1], [2, 3]], [1, [2]], [np.ones(1), np.ones(2)], endless):
            self.assertRaises(ValueError, np.array, source)
        for source, error in [(["a"], TypeError), (None, TypeError), ([2**64], OverflowError)]:
            self.assertRaises(error, np.array, source)
        self.assertRaises(ValueError, np.zeros, 2**70)
        self.assertRaises(ValueError, np.zeros, [1] * 17)
        self.assertRaises(IndexError, np.zeros(2).__getitem__, 2**70)
        self.assertRaises(np.AxisError, np.zeros(2).sum, 2**40)

    def test_an_index_out_of_range_raises_at_once(self):
        a = np.arange(6).reshape(2, 3)
        computed = np.arange(5000) // 2499
        for key in (
            2,
            (0, -4),
            [0, 2],
            (slice(None), [3]),
            computed,
            np.array([2**63], "uint64"),
            computed[-1],
        ):
            self.assertRaises(IndexError, a.__getitem__, key)
            self.assertRaises(IndexError, a.__setitem__, key, 9)
            self.assertRaises(IndexError, np.add.at, a, key, 9)
        self.assertRaises(IndexError, np.take_along_axis, a, np.full((2, 1), 3), 1)
        self.assertEqual(a.tolist(), [[0, 1, 2], [3, 4, 5]])

    def test_what_is_lacking_raises_and_says_so(self):
        a = np.ones((2, 2))
        for words, action in [
            ("no complex", lambda: a * 1j),
            ("no complex", lambda: np.zeros(2, complex)),
            ("no complex", lambda: np.complex128),
            ("no FFTs", lambda: np.fft),
            ("use `eigh`", lambda: np.linalg.eig),
            ("no 'i0'; .*kernel", lambda: np.i0),
            ("not str", lambda: np.array(["a"])),
            ("write it as a float", lambda: np.arange(2) + 2**70),
            ("`C` or `F`", lambda: a.ravel("K")),
            ("modes of `pad`", lambda: np.pad(a, 1, "median")),
            ("methods of a quantile", lambda: np.quantile(a, 0.5, method="weibull")),
            ("the rules for bins", lambda: np.histogram(a, "stone")),
            ("same size", lambda: a.view(np.uint8)),
            ("only be ignored", lambda: np.seterr(divide="raise")),
            ("`at` is for", lambda: np.power.at(a, [0], 2)),
            ("subclassed", lambda: type("Mine", (np.ndarray,), {})),
        ]:
            with self.assertRaisesRegex(
                (AttributeError, TypeError, OverflowError, NotImplementedError), words
            ):
                action()

    def test_bfloat16(self):
        a = np.array([1, 1 + 2**-8, 3.14159, 1e38], np.bfloat16)
        self.assertHolds(a, "bfloat16", [1, 1, 3.140625, 150 * 2.0**119])
        self.assertEqual(
            [(a * other).dtype for other in (2.5, np.int8(1), np.float16(1))], [a.dtype, a.dtype, "f4"]
        )
        self.assertEqual((repr(a[2]), str(a[:3])), ("np.bfloat16(3.14)", "[1.   1.   3.14]"))
        self.assertEqual(np.finfo(np.bfloat16).eps, 2**-7)
        # Sums are not kept in 16 bits, where they would stop at 256.
        ones = np.ones((2, 1024), np.bfloat16)
        self.assertHolds(ones @ ones.T, "bfloat16", [[1024] * 2] * 2)
        self.assertHolds(ones.sum(1), "bfloat16", [1024] * 2)
        self.assertHolds(nn.softmax(ones)[0, 0], "bfloat16", 1 / 1024)
        self.assertHolds(np.sort(-a)[1:], "bfloat16", [-3.140625, -1, -1])

    def test_the_defaults_of_network_parts(self):
        np.testing.assert_allclose(nn.layer_norm([[1.0, 3.0]], eps=0), [[-1, 1]])
        smoothed = nn.conv([[[1.0, 2, 4]]], [[[1.0, 1]]], [10], padding=1, stride=2)
        self.assertHolds(smoothed, "float64", [[[11, 16]]])
        self.assertEqual([one.tolist() for one in nn.top_k([1, 9, 5, 9], 3)], [[9, 9, 5], [1, 3, 2]])

    def test_many_parts_make_one_array(self):
        self.assertEqual(np.array(list(np.arange(4200))).tolist(), list(range(4200)))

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

    def test_a_chain_of_views_holds_one_handle(self):
        tail = whole = np.zeros(70_001, int)
        for _ in range(70_000):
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


unittest.main()
