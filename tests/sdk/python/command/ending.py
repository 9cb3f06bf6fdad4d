"""Ends in the way that its argument names."""

import atexit
import sys

from warpbox import Buffer, Shape

how = sys.argv[1]
atexit.register(lambda: print(farewell.tobytes().decode(), end=""))
farewell = Buffer(b" bye")
print(sys.argv[1:], sys.stdin.read(), end="")
left_open = open("left-open.txt", "w")  # noqa: SIM115
left_open.write("kept")
if how == "raise":
    raise KeyError("no such thing")
if how == "fault":
    from helpers.kernels import saxpy

    y = Buffer.zeros(2)
    saxpy.launch(Shape.covering(3), 3, 1, y, y)
    y.wait()
sys.exit(int(how) if how.isdigit() else how)
