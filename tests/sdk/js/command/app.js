// Runs the scenario that the first argument names. One component has them all, since each takes long to build.

import { args } from "warpbox";
import * as arrays from "./arrays.js";
import * as buffers from "./buffers.js";
import * as launches from "./launches.js";
import * as lifetimes from "./lifetimes.js";
import * as offloading from "./offloading.js";
import * as programs from "./programs.ts";
import * as web from "./web.js";

const scenarios = { ...arrays, ...buffers, ...launches, ...lifetimes, ...offloading, ...programs, ...web };
await scenarios[args[0]]();
console.log("done");
