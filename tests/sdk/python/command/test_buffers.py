import copy
import gc
import math
import pickle
import struct
import unittest
from array import array

import warpbox
from warpbox import Buffer, InvalidArgument, blas, store


class Buffers(unittest.TestCase):
    def test_each_kind_of_source_keeps_its_type(self):
        for source, dtype, values in [
            (array("d", [1.5]), "float64", [1.5]),
            (array("q", [-(2**40)]), "int64", [-(2**40)]),
            (memoryview(array("H", [1, 2, 3]))[::2], "uint16", [1, 3]),
            (bytearray(b"ab"), "uint8", [97, 98]),
            ([1, 2.5], "float32", [1, 2.5]),
            (range(2), "int32", [0, 1]),
            ([True, False], "bool", [True, False]),
            ([], "float32", []),
        ]:
            made = Buffer(source)
            self.assertEqual((made.dtype, made.tolist(), list(made)), (dtype, values, values))

    def test_numbers_are_converted_and_bytes_are_not(self):
        self.assertEqual(Buffer(array("B", [1, 2, 3, 4]), "float32").tolist(), [1, 2, 3, 4])
        self.assertEqual(Buffer(Buffer([1, 2, 3, 4], "uint8"), "float32").tolist(), [1, 2, 3, 4])
        self.assertEqual(Buffer(struct.pack("f", 2.5), "float32").tolist(), [2.5])
        self.assertEqual(Buffer([0.5, 1e6], "float16").tolist(), [0.5, math.inf])
        self.assertEqual(Buffer([1 + 2**-8, 1 + 3 * 2**-8], "bfloat16").tolist(), [1, 1 + 2**-6])
        self.assertRaises(OverflowError, Buffer, [256], "uint8")
        self.assertRaises(TypeError, Buffer, [0.5], "int32")
        self.assertRaises(TypeError, Buffer, [1], "complex")
        self.assertRaises(TypeError, Buffer, 3)
        self.assertRaises(InvalidArgument, Buffer, b"abc", "int16")
        self.assertRaises(InvalidArgument, Buffer.zeros, -1)

    def test_slices_are_views(self):
        x = Buffer(range(6))
        x[1:-1][1:3][:] = [8, 9]
        x[-1], x[:1], x[4:5] = 7, 3, x[2:3]
        self.assertEqual(x.tolist(), [3, 1, 8, 9, 8, 7])
        self.assertEqual((len(x[4:99]), len(x[4:2]), x.cast("uint8")[8]), (2, 0, 8))
        self.assertRaises(IndexError, x.__getitem__, 6)
        self.assertRaises(ValueError, x.__getitem__, slice(None, None, 2))
        self.assertRaises(ValueError, x.__setitem__, slice(0, 2), [1])
        self.assertRaises(ValueError, x.write, [1, 2], 5)
        self.assertRaises(TypeError, x.copy_from, x.cast("float32"))

    def test_reads_give_each_kind_of_result(self):
        x = Buffer([1, 2, 3], "int16")
        target = bytearray(6)
        x.readinto(target)
        self.assertEqual((x.toarray(), x.read(1).tolist()), (array("h", [1, 2, 3]), [2, 3]))
        self.assertEqual({bytes(x), x.tobytes(), bytes(target)}, {struct.pack("3h", 1, 2, 3)})
        self.assertEqual(Buffer([]).toarray(), array("f"))
        self.assertRaises(ValueError, x.readinto, bytearray(5))
        self.assertRaises(TypeError, x.readinto, bytes(6))

    def test_a_closed_buffer_raises_and_its_views_live_on(self):
        with Buffer([1, 2]) as x:
            view = x[1:]
            twin = copy.deepcopy(x)
        x.close()
        self.assertRaisesRegex(InvalidArgument, "closed", x.tolist)
        self.assertEqual((x.closed, view.tolist(), twin.tolist()), (True, [2], [1, 2]))
        self.assertRaises(TypeError, pickle.dumps, view)

    def test_memory_comes_back_from_cycles_and_from_failed_calls(self):
        size = warpbox.limits().memory_quota_bytes * 2 // 3
        gc.disable()
        self.addCleanup(gc.enable)
        for _ in range(3):
            cycle = [Buffer.zeros(size, "uint8")]
            cycle.append(cycle)
            self.assertRaises(warpbox.QuotaExceeded, Buffer.zeros, size, "uint8")
            self.assertRaises(warpbox.AccessDenied, cycle[0].read_only().fill, 1)
            del cycle

    def test_transfers_leave_nothing_in_the_guest(self):
        # Together these are three times the guest's memory.
        x = Buffer.zeros(8 << 20, "uint8")
        data = bytes(range(256)) * (32 << 10)
        for _ in range(24):
            x.write(data)
            self.assertTrue(x.tobytes() == data)

    def test_the_store_loads_part_of_a_file(self):
        with open("numbers.bin", "wb") as file:
            file.write(array("i", range(5)))
        self.assertEqual(store.load_file("numbers.bin", "int32", offset=4, nbytes=8).tolist(), [1, 2])
        self.assertRaises(warpbox.NotFound, store.load_file, "absent.bin")
        self.assertRaises(ValueError, store.put, "\ud800", Buffer([1]))
        self.assertRaises(TypeError, store.put, "key", [1])

    def test_matrix_products_take_each_type_and_layout(self):
        for dtype in ("float16", "bfloat16", "float32", "float64"):
            a = Buffer(range(12), dtype)
            b = Buffer([1, 0, 2], dtype)
            c = Buffer([1] * 4, dtype)
            blas.gemm(a, blas.Matrix(b, batch_stride=0), c, m=2, n=1, k=3, batches=2, alpha=2, beta=1)
            self.assertEqual(c.tolist(), [9, 27, 45, 63])
            blas.gemm(blas.Matrix(a, transposed=True), b, c, m=4, n=1, k=3)
            self.assertEqual(c.tolist(), [16, 19, 22, 25])
        self.assertRaises(InvalidArgument, blas.gemm, a, b, c, m=5, n=1, k=3)
        self.assertRaises(TypeError, blas.gemm, a, b, Buffer.zeros(4), m=4, n=1, k=3)


unittest.main()
