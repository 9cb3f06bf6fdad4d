"""The guest of `../run.py`: `arrays`, or `mul bench [test]`. It does a round for each line of its input."""

import sys

if sys.argv[1] == "mul":
    import mul

    mul.serve(64 if "test" in sys.argv else 16384)
else:
    import rounds

    rounds.serve()
