"""Chains two offloaded functions, for a test that counts the bytes that move."""

from array import array

from warpbox import offload


@offload(lambda x: x * x)
def squares(x):
    return array("d", (value * value for value in x))


@offload(lambda x: x.sum())
def total(x):
    return sum(x)


print(total(squares(array("d", range(1000)))))
