import colorsys
import importlib
import importlib.metadata
import importlib.resources
import json
import os
import pkgutil
import sys
import unittest
from datetime import datetime, timedelta
from pathlib import Path

import either
import library

try:
    import speedy
except ImportError:
    speedy = None


class Program(unittest.TestCase):
    def test_the_standard_library_can_be_imported_at_any_time(self):
        self.assertEqual(importlib.import_module("statistics").median([3, 1, 2]), 2)
        self.assertEqual(
            importlib.import_module("xml.dom.minidom").parseString("<a/>").firstChild.tagName, "a"
        )
        self.assertEqual(importlib.import_module("datetime").datetime.strptime("1999", "%Y").year, 1999)
        self.assertEqual("€".encode("cp1252"), b"\x80")
        self.assertRaises(ModuleNotFoundError, importlib.import_module, "no_such_module")

    def test_an_installed_library_can_import_more_of_itself(self):
        self.assertEqual(library.late(), 7)

    def test_every_standard_module_that_wasi_can_have_imports(self):
        lacking = (
            "bz2 ctypes curses fcntl grp lzma mmap msvcrt nt pty pwd readline resource ssl syslog termios tty"
        )
        useless = "antigravity ensurepip idlelib this tkinter turtle turtledemo venv winreg winsound"
        for name in sorted(sys.stdlib_module_names - {*lacking.split(), *useless.split()}):
            if not name.startswith("_"):
                importlib.import_module(name)

    def test_doctest_runs(self):
        doctest = importlib.import_module("doctest")
        test = doctest.DocTestParser().get_doctest(">>> 1 + 1\n2\n>>> 1\n0\n", {}, "sums", None, 0)
        self.assertEqual(tuple(doctest.DocTestRunner().run(test, out=len)), (1, 2))

    def test_time_zones_come_from_tzdata(self):
        zone = importlib.import_module("zoneinfo").ZoneInfo("Test/East")
        self.assertEqual(datetime(2025, 1, 5, tzinfo=zone).utcoffset(), timedelta(hours=2))

    def test_a_library_has_its_data_and_what_it_requires(self):
        self.assertEqual(pkgutil.get_data("library", "words.txt"), b"words")
        self.assertIn("words.txt", [path.name for path in importlib.resources.files(library).iterdir()])
        self.assertEqual(importlib.import_module("required").VALUE, 8)
        self.assertEqual(importlib.metadata.version("the-library"), "1.0")

    def test_the_projects_data_is_built_in(self):
        self.assertEqual(pkgutil.get_data("helpers", "table.bin"), b"one\r\ntwo")
        self.assertEqual(Path("templates/page.html").read_text().strip(), "<p>{{ name }}</p>")
        self.assertEqual(list(Path("static").rglob("*.css")), [Path("static/vendor/style.css")])
        self.assertGreater(os.path.getmtime("static/vendor/style.css"), 0)
        self.assertFalse(os.path.exists("warpbox-guest.toml"))

    def test_native_code_that_can_be_done_without_is_left_out(self):
        self.assertEqual((either.VALUE, speedy), (9, None))

    def test_a_module_of_the_project_hides_a_library(self):
        self.assertTrue(colorsys.IS_OWN)

    def test_files_beside_the_program_are_built_in(self):
        path = Path(__file__).with_name("assets") / "table.json"
        self.assertEqual(json.loads(path.read_bytes()), {"greeting": "héllo"})
        with open("assets/table.json", encoding="latin-1") as file:
            self.assertIn("Ã©", file.read())
        self.assertEqual((path.is_file(), path.stat().st_size), (True, len(path.read_bytes())))
        self.assertEqual((os.listdir("assets"), os.path.isdir("assets")), (["table.json"], True))
        self.assertRaises(FileNotFoundError, open, "assets/other.json")

    def test_granted_files_are_there_too(self):
        path = Path(__file__).with_name("made.txt")
        path.write_text("made")
        self.assertEqual(path.read_text(), "made")
        self.assertLessEqual({"made.txt", "app.py"}, set(os.listdir()))


unittest.main()
