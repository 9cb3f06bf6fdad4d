"""Runs in a folder with the files of `../reference/exchange.py`, and a quota of 64 MiB."""

import io
import json
import struct
import tempfile
import unittest
from pathlib import Path

import warpbox
import warpbox.numpy as np
from outcomes import LETTERS
from warpbox import Buffer, safetensors, store

TABLE = [[0, 1, 2], [3, 4, 5]]


def safetensors_file(header, data):
    text = json.dumps(header).encode()
    Path("made.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)
    return "made.safetensors"


class Files(unittest.TestCase):
    def assertHolds(self, got, dtype, values):
        self.assertEqual((got.dtype, got.tolist()), (dtype, values))

    def test_numpys_files_load_and_ours_are_left_for_it(self):
        for name in LETTERS:
            table = np.load(f"{name}.npy")
            self.assertHolds(table, name, np.array(TABLE, name).tolist())
            np.save(f"saved-{name}", table.T)
        self.assertHolds(np.load(Path("columns.npy")), "int64", TABLE)
        self.assertHolds(np.load("version-2.npy"), "int64", TABLE)
        self.assertHolds(np.load("big-endian.npy"), "float32", TABLE)
        self.assertHolds(np.load("single.npy"), "float32", 1.5)
        self.assertEqual(np.load("empty.npy").shape, (0, 3))
        with np.load("archive.npz") as archive:
            self.assertEqual(
                {name: one.tolist() for name, one in archive.items()}, {"arr_0": TABLE, "ones": [1, 1]}
            )
        np.savez("saved", 2.5, table=TABLE)

    def test_what_an_array_cannot_hold_is_refused_by_name(self):
        for name, words in [("complex", "complex"), ("text", "U1"), ("objects", "O"), ("records", "records")]:
            self.assertRaisesRegex(warpbox.Unsupported, words, np.load, f"{name}.npy")
        self.assertRaisesRegex(TypeError, "bfloat16", np.save, io.BytesIO(), np.ones(1, np.bfloat16))
        self.assertRaisesRegex(NotImplementedError, "save", np.load, "int8.npy", "r+")

    def test_a_damaged_file_is_refused(self):
        whole = Path("int16.npy").read_bytes()
        for length in range(1, len(whole)):
            self.assertRaises(ValueError, np.load, io.BytesIO(whole[:length]))
        self.assertRaises(EOFError, np.load, io.BytesIO())
        self.assertRaisesRegex(ValueError, "not a .npy", np.load, io.BytesIO(b"1,2,3\n4,5,6\n"))
        self.assertRaisesRegex(ValueError, "damaged", np.load, io.BytesIO(whole.replace(b"shape", b"shope")))
        self.assertRaisesRegex(
            ValueError, "damaged", np.load, io.BytesIO(whole.replace(b"(2, 3)", b"(-2,3)"))
        )
        self.assertRaisesRegex(
            ValueError, "damaged", np.load, io.BytesIO(Path("archive.npz").read_bytes()[:-9])
        )

    def test_a_large_file_is_shared_until_an_array_is_assigned_to(self):
        # Each has 24 MiB.
        loaded = [np.load("large.npy") for _ in range(4)]
        self.assertEqual([float(one[-1]) for one in loaded], [(6 << 20) - 1] * 4)
        loaded[0][0] = 7
        self.assertEqual([float(one[0]) for one in (*loaded, np.load("large.npy"))], [7, 0, 0, 0, 0])

    def test_an_array_of_a_stored_buffer_takes_no_more_memory(self):
        with Buffer.zeros(6 << 20, "float32") as made:
            made.fill(0.5)
            store.put("weights", made)
        layers = [np.asarray(store.get("weights", "float32")) for _ in range(4)]
        self.assertEqual([float(layer[7]) for layer in layers], [0.5] * 4)
        store.remove("weights")

    def test_an_array_beyond_the_quota_is_refused(self):
        with self.assertRaisesRegex(warpbox.QuotaExceeded, "quota"):
            np.sort(np.arange(1 << 27)[::-1]).tobuffer().wait()
        self.assertEqual(int(np.arange(4).sum()), 6)

    def test_files_that_the_host_cannot_reach_pass_through_the_guest(self):
        with tempfile.TemporaryDirectory() as folder:
            np.save(f"{folder}/a", np.arange(1 << 18))
            self.assertEqual(int(np.load(f"{folder}/a.npy")[-1]), (1 << 18) - 1)
            safetensors.save_file({"a": TABLE}, f"{folder}/a")
            self.assertHolds(safetensors.load_file(f"{folder}/a")["a"], "int64", TABLE)

    def test_bare_elements(self):
        np.arange(5, dtype="int16").tofile("bare")
        self.assertHolds(np.fromfile("bare", "int16", offset=2), "int16", [1, 2, 3, 4])
        self.assertHolds(np.fromfile("bare", "int32", count=9), "int32", [1 << 16, 3 << 16 | 2])

    def test_safetensors(self):
        header = {
            "__metadata__": {"format": "pt"},
            "flags": {"dtype": "BOOL", "shape": [3], "data_offsets": [0, 3]},
            "halves": {"dtype": "BF16", "shape": [1, 2], "data_offsets": [3, 7]},
            "step": {"dtype": "I64", "shape": [], "data_offsets": [7, 15]},
            "none": {"dtype": "F32", "shape": [0, 4], "data_offsets": [15, 15]},
        }
        path = safetensors_file(header, b"\1\0\1" + b"\x80\x3f\x20\xc0" + struct.pack("<q", -9))
        for _ in range(2):
            loaded = safetensors.load_file(path)
            self.assertHolds(loaded["flags"], "bool", [True, False, True])
            self.assertHolds(loaded["halves"], "bfloat16", [[1, -2.5]])
            self.assertHolds(loaded["step"], "int64", -9)
            self.assertEqual((loaded["none"].shape, safetensors.metadata(path)), ((0, 4), {"format": "pt"}))
            safetensors.save_file(loaded, path, {"format": "pt"})

    def test_a_damaged_safetensors_file_is_refused(self):
        good = {"dtype": "U8", "shape": [2], "data_offsets": [0, 2]}
        for change, words in [
            ({"shape": [3]}, "has 2 bytes"),
            ({"shape": [-1, -2]}, "has 2 bytes"),
            ({"data_offsets": [1, 3]}, "the file has 2"),
            ({"data_offsets": [-1, 1]}, "the file has 2"),
            ({"data_offsets": None}, "lacks"),
            ({"dtype": "F8_E4M3"}, "F8_E4M3"),
        ]:
            path = safetensors_file({"w": good | change}, b"ab")
            self.assertRaisesRegex(warpbox.Error, f"'w'.*{words}", safetensors.load_file, path)
        self.assertRaisesRegex(ValueError, "object", safetensors.load_file, safetensors_file([], b""))
        for data, words in [
            (b"", "whole"),
            (b"version https://git-lfs", "Git LFS"),
            (b"\1" + bytes(8), "JSON"),
        ]:
            Path("bad").write_bytes(data)
            self.assertRaisesRegex(ValueError, words, safetensors.load_file, "bad")


unittest.main()
