// Runs the scenario that the first argument names. One component has them all, since each takes long to build.

import { args } from "warpbox";
import * as arrayMemory from "./array-memory.js";
import * as arrayOperations from "./array-operations.js";
import * as arrayTypes from "./array-types.js";
import * as arrays from "./arrays.js";
import * as buffers from "./buffers.js";
import * as compiling from "./compiling.js";
import * as launches from "./launches.js";
import * as lifetimes from "./lifetimes.js";
import * as models from "./models.js";
import * as offloadedIntegers from "./offloaded-integers.js";
import * as offloading from "./offloading.js";
import * as programs from "./programs.ts";
import * as web from "./web.js";

const scenarios = {
  ...arrayMemory,
  ...arrayOperations,
  ...arrayTypes,
  ...arrays,
  ...buffers,
  ...compiling,
  ...launches,
  ...lifetimes,
  ...models,
  ...offloadedIntegers,
  ...offloading,
  ...programs,
  ...web,
};
await scenarios[args[0]]();
console.log("done");
