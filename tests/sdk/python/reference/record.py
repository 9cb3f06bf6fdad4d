"""Runs cases on NumPy, and writes each with its results as a line of JSON, for `../command/compare.py`.

usage: record.py FILE statements
       record.py FILE programs SEED COUNT
"""

import json
import random
import sys
import warnings
from pathlib import Path

sys.dont_write_bytecode = True
sys.path.append(str(Path(__file__).parent.parent / "command"))

import statements
import steps


def main():
    warnings.simplefilter("ignore")
    path, kind, *rest = sys.argv[1:]
    if kind == "statements":
        cases = statements.cases()
    else:
        seed, count = rest
        cases = (steps.grown(random.Random(f"{seed} {number}")).case() for number in range(int(count)))
    with open(path, "w") as file:
        for case in cases:
            print(json.dumps(case), file=file)


main()
