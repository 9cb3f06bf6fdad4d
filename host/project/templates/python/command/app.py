from warpbox import Buffer, Module, Shape

saxpy = Module.from_file("kernels.ptx").kernel("saxpy")
x = Buffer([1, 2, 3], "float32")
y = Buffer([2, 2, 2], "float32")
saxpy.launch(Shape.covering(3), 3, 3.0, x, y)
print("3x + 2 =", *(f"{value:g}" for value in y))  # Reading waits for the launch.
