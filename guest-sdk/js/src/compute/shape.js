import { onlyKeys, uint32, whole } from "../checks.js";

/** @typedef {number | readonly number[]} Extent A size in one, two or three dimensions. */

/**
 * With `threads`, enough blocks to give each of so many elements a thread, and maybe some more. Unless `block`
 * says otherwise, those are 256, 16 × 16 or 8 × 8 × 4. With `grid` and `block`, as CUDA's `<<<grid, block>>>`.
 * `sharedBytes` is each block's dynamic shared memory.
 * @typedef {{ threads: Extent, block?: Extent, sharedBytes?: number }
 *   | { grid: Extent, block: Extent, sharedBytes?: number }} Shape
 */

const KEYS = ["threads", "grid", "block", "sharedBytes"];
const LINE = { x: 256, y: 1, z: 1 };
const SQUARE = { x: 16, y: 16, z: 1 };
const CUBE = { x: 8, y: 8, z: 4 };

/**
 * @param {string} what
 * @param {unknown} extent
 * @param {(what: string, value: unknown) => number} check
 */
function dimensions(what, extent, check) {
  if (!Array.isArray(extent)) return { x: check(what, extent), y: 1, z: 1 };
  whole(`the number of dimensions in ${what}`, extent.length, 1, 3);
  return { x: check(what, extent[0]), y: check(what, extent[1] ?? 1), z: check(what, extent[2] ?? 1) };
}

/**
 * @internal
 * @param {{ threads?: Extent, grid?: Extent, block?: Extent, sharedBytes?: number }} shape
 */
export function launchShape(shape) {
  // `{ threads }`, `{ threads, block }` and `{ grid, block }` in one dimension are checked here with no call, since
  // the engine only interprets. Counting the keys rules out a misspelt one, and `n >>> 0 === n` tests for a uint32.
  let keys = 0;
  for (const _ in shape) keys++;
  const size = shape?.threads ?? shape?.grid;
  const width = shape?.block ?? 256;
  const isLine =
    typeof size === "number" && size >>> 0 === size && typeof width === "number" && width >>> 0 === width;
  if (isLine && width > 0 && (shape.block ? keys === 2 : keys === 1 && shape.threads === size)) {
    const x = shape.threads === size ? Math.ceil(size / width) : size;
    return { grid: { x, y: 1, z: 1 }, block: { x: width, y: 1, z: 1 }, sharedBytes: 0 };
  }

  onlyKeys("a launch's shape", shape, KEYS);
  const sharedBytes = shape.sharedBytes === undefined ? 0 : uint32("`sharedBytes`", shape.sharedBytes);
  if ((shape.threads === undefined) === (shape.grid === undefined)) {
    throw new TypeError("a launch's shape must have either `threads`, or `grid` and `block`");
  }
  if (shape.grid !== undefined) {
    const grid = dimensions("`grid`", shape.grid, uint32);
    return { grid, block: dimensions("`block`", shape.block, uint32), sharedBytes };
  }
  const { x, y, z } = dimensions("`threads`", shape.threads, whole);
  let usual = LINE;
  if (z > 1) usual = CUBE;
  else if (y > 1) usual = SQUARE;
  const block = shape.block === undefined ? usual : dimensions("`block`", shape.block, uint32);
  return {
    grid: { x: blocks(x, block.x), y: blocks(y, block.y), z: blocks(z, block.z) },
    block,
    sharedBytes,
  };
}

/**
 * An empty block is left for the host to refuse.
 * @param {number} threads
 * @param {number} block
 */
const blocks = (threads, block) => uint32("the number of blocks", Math.ceil(threads / (block || 1)));
