// Answers with 3x + 2 for each number in the request's body, or for 1, 2 and 3 if it has none.

import { Buffer, Module } from "warpbox";
import ptx from "./kernels.ptx";

const saxpy = Module.fromPtx(ptx).kernel("saxpy");

export default {
  /** @param {Request} request */
  async fetch(request) {
    const words = new TextDecoder().decode(await request.arrayBuffer()).match(/\S+/g) ?? [];
    const numbers = words.map(Number).filter((number) => !Number.isNaN(number));

    const x = Buffer.from(numbers.length > 0 ? numbers : [1, 2, 3], Float32Array);
    const y = Buffer.from(new Float32Array(x.length).fill(2));
    saxpy.launch({ threads: x.length }, [x.length, 3, x, y]);

    return new Response(`3x + 2 = ${y.read().join(" ")}\n`);
  },
};
