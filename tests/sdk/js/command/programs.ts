import { Buffer, args, env, exit, readLine } from "warpbox";

export function echo(): void {
  console.log(JSON.stringify([args, env, readLine(), readLine(), readLine(), readLine()]));
  console.error(Buffer.zeroed(2, Int8Array), new RangeError("logged"));
  setTimeout(() => {
    console.log("late");
    exit(42);
  }, 20);
}

async function broken(): Promise<void> {
  await null;
  throw new TypeError("broken");
}

export function thrown(): void {
  Buffer.zeroed(1, Int8Array).readOnly().fill(1);
}

export function dropped(): void {
  broken();
}

export function timer(): void {
  setTimeout(broken, 1);
}

export async function handled(): Promise<void> {
  const promise = broken();
  const get = () => promise;
  get();
  clearInterval(setInterval(() => {}, 1));
  try {
    await promise;
  } catch {
    console.log("caught");
  }
  get();
}
