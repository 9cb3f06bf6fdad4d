// When the stream of a body fails, the engine ends the body as if it were whole. So it is never shown a failure.

/**
 * The same bytes. If `source` fails, this calls `onFailure`, and then neither goes on nor ends.
 * @param {ReadableStream} source
 * @param {(thrown: unknown) => void} onFailure
 * @returns {ReadableStream<Uint8Array>}
 */
export function stallingOnFailure(source, onFailure) {
  const reader = source.getReader();
  return new ReadableStream({
    async pull(controller) {
      try {
        const { done, value } = await reader.read();
        if (done) controller.close();
        else if (value instanceof Uint8Array) controller.enqueue(value);
        else throw new TypeError("a body's stream must give Uint8Arrays; encode text with a TextEncoder");
      } catch (thrown) {
        onFailure(thrown);
        await new Promise(() => {});
      }
    },
    cancel: (reason) => reader.cancel(reason),
  });
}

/**
 * A plain stream of the same chunks, which leaves `source` alone until it is read.
 *
 * The engine ties a `TransformStream` to the first message that has it as a body, and writes past its readers
 * straight into that message. That would go around our own readers, so messages are given one of these.
 * @param {ReadableStream} source
 */
export function relayed(source) {
  if (source.locked) throw new TypeError("the stream of a body is already being read");
  /** @type {ReadableStreamDefaultReader | undefined} */
  let reader;
  /** @type {UnderlyingDefaultSource} */
  const relay = {
    async pull(controller) {
      reader ??= source.getReader();
      const { done, value } = await reader.read();
      if (done) controller.close();
      else controller.enqueue(value);
    },
    cancel: (reason) => (reader ?? source).cancel(reason),
  };
  return new ReadableStream(relay, { highWaterMark: 0 });
}

/**
 * Has `new` of one of the engine's classes call `construct`, whose first argument is the engine's constructor.
 * @param {"Request" | "Response"} name
 * @param {(make: (...args: unknown[]) => any, ...args: any[]) => object} construct
 */
export function replaceConstructor(name, construct) {
  const original = globalThis[name];
  /** @type {Function} */
  const wrapped = new Proxy(original, {
    construct(target, args, subclass) {
      const kind = subclass === wrapped ? target : subclass;
      return construct((...changed) => Reflect.construct(target, changed, kind), ...args);
    },
  });
  Object.defineProperty(original.prototype, "constructor", { value: wrapped });
  Object.assign(globalThis, { [name]: wrapped });
}

replaceConstructor("Response", (make, body, init) =>
  make(body instanceof ReadableStream ? relayed(body) : body, init),
);
