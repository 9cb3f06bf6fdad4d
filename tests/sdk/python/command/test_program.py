import colorsys
import importlib
import json
import os
import unittest
from pathlib import Path

import library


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
