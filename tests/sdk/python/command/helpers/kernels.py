from pathlib import Path

from warpbox import Module

module = Module.from_ptx((Path(__file__).parent.parent / "kernels.ptx").read_text())
saxpy = module.kernel("saxpy")
