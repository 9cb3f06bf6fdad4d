"""The parts of `numpy.lib` that programs use."""

from . import stride_tricks as stride_tricks
