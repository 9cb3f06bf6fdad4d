"""The private temporary folder. Run it with a `--guest-memory` of 128 MiB."""

import os
import shutil
import tempfile
import unittest
from pathlib import Path


class Temporary(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def test_it_holds_nothing_from_an_earlier_run(self):
        self.assertEqual(os.listdir(tempfile.gettempdir()), [self.folder.name])

    def test_a_spooled_file_rolls_over(self):
        with tempfile.SpooledTemporaryFile(max_size=1000) as spool:
            data = os.urandom(3 << 20)
            spool.write(data)
            spool.seek(0)
            self.assertTrue(spool.read() == data)
            self.assertEqual(os.fstat(spool.fileno()).st_size, len(data))

    def test_files_are_appended_to_cut_and_replaced(self):
        path = self.folder / "a.txt"
        path.write_text("one")
        with open(path, "a") as file:
            file.write(" two")
        self.assertEqual(path.read_text(), "one two")
        with open(path, "r+b") as file:
            file.truncate(2)
            file.seek(4)
            file.write(b"!")
        self.assertRaises(FileExistsError, open, path, "x")
        (self.folder / "b.txt").write_text("old")
        os.utime(path, (5, 7))
        path = path.replace(self.folder / "b.txt")
        self.assertEqual((path.read_bytes(), path.stat().st_mtime), (b"on\0\0!", 7))
        self.assertEqual(os.listdir(self.folder), ["b.txt"])

    def test_trees_are_copied_packed_and_removed(self):
        copy = shutil.copytree("/static", self.folder / "deep/copy")
        archive = shutil.make_archive(str(self.folder / "all"), "zip", copy)
        shutil.unpack_archive(archive, self.folder / "again")
        shutil.rmtree(self.folder / "deep")
        found = list(self.folder.rglob("*.css"))
        self.assertEqual(found, [self.folder / "again/vendor/style.css"])
        self.assertEqual(found[0].read_text().strip(), "p { margin: 0 }")
        self.assertRaises(OSError, os.rmdir, self.folder / "again")

    def test_it_shares_the_limit_on_memory(self):
        piece = bytes(1 << 20)
        for _ in range(2):
            with tempfile.TemporaryFile(buffering=0) as file:
                with self.assertRaises(OSError):
                    for _ in range(128):
                        file.write(piece)
                size = os.fstat(file.fileno()).st_size
            self.assertGreater(size, 32 << 20)


unittest.main(exit=False)
Path(tempfile.gettempdir(), "left-behind").touch()
print(tempfile.gettempdir())
