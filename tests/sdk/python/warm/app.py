import itertools

from warpbox import Buffer

visits = itertools.count(1)


def handle(request):
    Buffer.zeros(1 << 20, "uint8")
    return str(next(visits))
