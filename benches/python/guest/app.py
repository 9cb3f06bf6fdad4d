"""The guest of the scripts above: `arrays`, `jobs [test]` or `mul bench [test]`. Each line of its input is a round."""

import sys

if sys.argv[1] == "mul":
    import mul

    mul.serve(64 if "test" in sys.argv else 16384)
elif sys.argv[1] == "jobs":
    import job_rounds

    job_rounds.serve(is_small="test" in sys.argv)
else:
    import rounds

    rounds.serve()
