"""Writes files with NumPy for `../command/test_array_files.py`, or checks those that it wrote.

usage: exchange.py write | check
"""

import sys

import numpy as np
from numpy.testing import assert_array_equal

TYPES = ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
TYPES += ["float16", "float32", "float64"]
TABLE = np.arange(6).reshape(2, 3)

if sys.argv[1] == "write":
    for name in TYPES:
        np.save(name, TABLE.astype(name))
    np.save("columns", np.asfortranarray(TABLE))
    np.save("big-endian", TABLE.astype(">f4"))
    np.save("single", np.float32(1.5))
    np.save("empty", np.zeros((0, 3)))
    np.save("large", np.arange(6 << 20, dtype="float32"))
    np.save("complex", np.zeros(1, complex))
    np.save("text", np.array(["a"]))
    np.save("objects", np.array([None]))
    np.save("records", np.zeros(1, [("x", "f4")]))
    with open("version-2.npy", "wb") as file:
        np.lib.format.write_array(file, TABLE, (2, 0))
    np.savez_compressed("archive", TABLE, ones=np.ones(2))
else:
    for name in TYPES:
        assert_array_equal(np.load(f"saved-{name}.npy"), TABLE.T.astype(name), strict=True)
    assert_array_equal(np.load("saved.npz")["table"], TABLE, strict=True)
    assert_array_equal(np.load("saved.npz")["arr_0"], np.float64(2.5), strict=True)
