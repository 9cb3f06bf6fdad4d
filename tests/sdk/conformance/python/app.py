from array import array

import warpbox
from warpbox import Buffer, Module, Plan, Shape, store

LARGE = 50 << 20


def failure(action):
    try:
        action()
    except warpbox.Error as error:
        return error
    raise AssertionError("it did not fail")


module = Module.from_file("kernels.ptx")
add = module.kernel("add")

x = Buffer(range(1000), "float32")
y = Buffer(array("f", [2] * 1000))
module.kernel("saxpy").launch(Shape.covering(1000), 1000, 3, x, y)
print("launch:", int(y[0]), int(y[1]), int(y[999]))

out = Buffer.zeros(1, "int64")
module.kernel("mix").launch(Shape(1, 1), -5_000_000_000, 0.5, -3, 60_000, out)
print("numbers:", out[0])

v = Buffer.zeros(8, "uint32")
add.launch(Shape(1, 3), v[2:5], 7)
print("views:", *v)
print("read-only:", failure(lambda: v.read_only().write([1])).code)
print("range:", failure(lambda: v.read(6, 9)).code)

add.launch(Shape(1, 5), v[0:4], 1)
fault = failure(v.tolist)
print("fault:", fault.code, fault.details["kernel"])
v.fill(1)
print("mended:", *v)

store.put("v", v)
kept = store.get("v", "uint32")
store.remove("v")
print("store:", len(kept), kept[0], "absent" if store.get("v", "uint32") is None else "present")


@Plan.record
def recorded(inputs):
    x = inputs.buffer(4, "uint32")
    temporary = Buffer.zeros(4, "uint32")
    add.launch(Shape(1, 4), temporary, inputs.number())
    x.copy_from(temporary)
    add.launch(Shape(1, 4), x, 1)


store.put_plan("p", recorded)
plan = store.get_plan("p")
plan.run(v[0:4], 10)
plan.run(v[4:8], 20)
print("plan:", *v)
refusal = failure(lambda: plan.run(v[0:2], 30))
print("shorter:", refusal.code, refusal.details["step"])

print("quota:", failure(lambda: Buffer.zeros(300 << 20, "uint8")).code)

module.kernel("spin").launch(Shape(1, 1), Buffer.zeros(1, "uint32"))
print("timeout:", failure(warpbox.synchronize).code)

large = Buffer(memoryview(array("I", range(251)) * (LARGE // 251 + 1))[:LARGE])
add.launch(Shape(1, 256), large[-256:], 1)
back = large.toarray()
print("transfer:", len(back), sum(back[::4099]), back[-1])
del large
print("released:", len(Buffer.zeros(LARGE, "uint32")))
