"""Runs the module that the first argument names."""

import runpy
import sys

sys.argv.pop(0)
runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
