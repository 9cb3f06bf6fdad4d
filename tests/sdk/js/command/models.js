// The folder /data is tests/data.

import { Model, arrays as np, store } from "warpbox";
import { same, throws } from "./expect.js";

const LOOKUP = "/data/sdk-models/lookup.onnx";

export function models() {
  using model = Model.open(LOOKUP);
  same(model.inputs[1], { name: "gain", dtype: "float32", shape: [] });
  same(model.outputs[0], { name: "rows", dtype: "float32", shape: ["n", 2] });
  model.prepare();

  // The guest has few handles, so this ends only if the inputs that `run` makes are released.
  for (let gain = 0; gain < 30; gain++) {
    const { rows, total } = model.run({ counts: [3, 4], gain, ids: [2, 0] });
    same(rows.read(), Float32Array.of(5 * gain, 6 * gain, gain, 2 * gain));
    same(total.read(), Int32Array.of(7));
    rows.dispose();
    total.dispose();
  }

  using copy = Model.fromBytes(store.loadFile(LOOKUP, Uint8Array).read());
  const ids = np.array([1n]);
  same(copy.run({ ids, gain: 0.5, counts: Int32Array.of(1) }).rows, [[1.5, 2]]);
  same(ids, [1]);

  const right = { ids: [1], gain: 1, counts: [1] };
  throws(() => model.run([[1], 1, [1]]), TypeError, "an object with ids, gain, counts");
  throws(() => model.run({ ...right, ids: [1.5] }), TypeError, '"ids" takes int64, and was given 1.5');
  throws(() => model.run({ ...right, counts: [2 ** 40] }), RangeError, "int32 cannot hold");
  throws(() => model.run({ ...right, counts: Float32Array.of(1) }), "invalid-argument", "counts");
  throws(() => model.run({ ids: [1], gain: 1 }), "invalid-argument", "counts");
  same(throws(() => model.run({ ...right, ids: [3] }), "invalid-argument").details.kind, "index");
  throws(() => Model.open("/data/absent.onnx"), "not-found", "absent.onnx");
  throws(() => Model.open("/data/sdk-models/unknown.onnx"), "unsupported", "Twist");
  throws(() => Model.fromBytes("lookup.onnx"), TypeError, "Uint8Array");
  throws(() => new Model(LOOKUP), TypeError, "is not made with `new`");
}
