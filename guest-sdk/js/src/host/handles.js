// Releases the handles of objects that have been collected. The engine never calls a
// `FinalizationRegistry` back, but it does clear a `WeakRef` once the task that made it is over.

/** Later sweeps come each time that the count has doubled, so their cost for each handle is constant. */
const FIRST_SWEEP = 256;
/** The bytes of garbage that `collectAndRelease` makes at a time, and in all. */
const BALLAST = 1 << 20;
const MOST_BALLAST = 128 << 20;

/** @type {Map<Disposable, WeakRef<object>>} */
const owners = new Map();
let nextSweep = FIRST_SWEEP;

/**
 * @param {Disposable} handle
 * @param {object} owner
 */
export function track(handle, owner) {
  if (owners.size >= nextSweep) releaseCollected();
  owners.set(handle, new WeakRef(owner));
}

/** @param {Disposable} handle */
export const forget = (handle) => owners.delete(handle);

/** @param {Disposable} handle */
export function release(handle) {
  if (forget(handle)) handle[Symbol.dispose]();
}

/** Returns how many it released. */
function releaseCollected() {
  const before = owners.size;
  for (const [handle, owner] of owners) {
    if (owner.deref() === undefined) release(handle);
  }
  nextSweep = Math.max(FIRST_SWEEP, 2 * owners.size);
  return before - owners.size;
}

/**
 * Makes the engine collect, and releases what earlier tasks left. It knows nothing of the host's quotas and has no
 * call for this, but it does collect once enough memory has been allocated. Returns how many it released.
 */
export function collectAndRelease() {
  // The garbage comes first, since looking at an owner keeps it alive for the rest of this task.
  const ballast = [];
  try {
    for (let allocated = 0; allocated < MOST_BALLAST; allocated += BALLAST)
      ballast[0] = new ArrayBuffer(BALLAST);
  } catch {
    // The engine has collected before it gave up.
  }
  return releaseCollected();
}
