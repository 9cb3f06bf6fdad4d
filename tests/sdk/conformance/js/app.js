import { Buffer, Module, Plan, store, synchronize } from "warpbox";
import ptx from "./kernels.ptx";

const LARGE = 50 << 20;

function failure(action) {
  try {
    action();
  } catch (error) {
    return error;
  }
  return { code: "ok" };
}

const module = Module.fromPtx(ptx);
const add = module.kernel("add");

const x = Buffer.from(Array(1000).keys(), Float32Array);
const y = Buffer.from(new Float32Array(1000).fill(2));
module.kernel("saxpy").launch({ threads: 1000 }, [1000, 3, x, y]);
console.log("launch:", y.at(0), y.at(1), y.at(-1));

const out = Buffer.zeroed(1, BigInt64Array);
module.kernel("mix").launch({ grid: 1, block: 1 }, [-5_000_000_000n, 0.5, -3, 60_000, out]);
console.log(`numbers: ${out.at(0)}`);

const v = Buffer.zeroed(8, Uint32Array);
add.launch({ grid: 1, block: 3 }, [v.subarray(2, 5), 7]);
console.log("views:", ...v.read());
console.log("read-only:", failure(() => v.readOnly().write([1])).code);
console.log("range:", failure(() => v.subarray(6, 9)).code);

add.launch({ grid: 1, block: 5 }, [v.subarray(0, 4), 1]);
const fault = failure(() => v.read());
console.log("fault:", fault.code, fault.details.kernel);
v.fill(1);
console.log("mended:", ...v.read());

store.put("v", v);
const kept = store.get("v", Uint32Array);
store.remove("v");
console.log("store:", kept.length, kept.at(0), store.get("v", Uint32Array) ? "present" : "absent");

const recorded = Plan.record((inputs) => {
  const x = inputs.buffer(4, Uint32Array);
  const temporary = Buffer.zeroed(4, Uint32Array);
  add.launch({ grid: 1, block: 4 }, [temporary, inputs.number()]);
  x.copyFrom(temporary);
  add.launch({ grid: 1, block: 4 }, [x, 1]);
});
store.putPlan("p", recorded);
const plan = store.getPlan("p");
plan.run([v.subarray(0, 4), 10]);
plan.run([v.subarray(4, 8), 20]);
console.log("plan:", ...v.read());
const refusal = failure(() => plan.run([v.subarray(0, 2), 30]));
console.log("shorter:", refusal.code, refusal.details.step);

console.log("quota:", failure(() => Buffer.zeroed(300 << 20, Uint8Array)).code);

module.kernel("spin").launch({ grid: 1, block: 1 }, [Buffer.zeroed(1, Uint32Array)]);
console.log("timeout:", failure(synchronize).code);

const values = new Uint32Array(LARGE);
values.set([...Array(251).keys()]);
for (let filled = 251; filled < LARGE; filled *= 2) values.copyWithin(filled, 0, filled);
{
  using large = Buffer.from(values);
  using tail = large.subarray(-256);
  add.launch({ grid: 1, block: 256 }, [tail, 1]);
  const back = large.read();
  let sum = 0;
  for (let i = 0; i < back.length; i += 4099) sum += back[i];
  console.log("transfer:", back.length, sum, back.at(-1));
}
console.log("released:", Buffer.zeroed(LARGE, Uint32Array).length);
