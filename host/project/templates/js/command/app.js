import { Buffer, Module } from "warpbox";
import ptx from "./kernels.ptx";

const saxpy = Module.fromPtx(ptx).kernel("saxpy");
const x = Buffer.from(new Float32Array([1, 2, 3]));
const y = Buffer.from(new Float32Array([2, 2, 2]));
saxpy.launch({ threads: 3 }, [3, 3, x, y]);
console.log("3x + 2 =", ...y.read()); // Reading waits for the launch.
