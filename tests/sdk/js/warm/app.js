import { Buffer, Module, stagingArray } from "warpbox";
import ptx from "./kernels.ptx";

const saxpy = Module.fromPtx(ptx).kernel("saxpy");
const visits = stagingArray(1, Float32Array);

export default function () {
  Buffer.zeroed(1 << 20, Uint8Array);
  stagingArray(1, Float32Array).fill(-1);
  const sum = Buffer.from(visits);
  saxpy.launch({ threads: 1 }, [1, 1, Buffer.from([1], Float32Array), sum]);
  visits[0] = sum.at(0);
  return new Response(String(visits[0]));
}
