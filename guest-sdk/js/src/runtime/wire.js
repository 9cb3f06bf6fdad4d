// Between the engine's messages and those of `wasi:http`. The engine can do this itself, but only for an instance's
// first request.

import { subscribeDuration } from "wasi:clocks/monotonic-clock@0.2.10";
import { Fields, OutgoingBody, OutgoingResponse, ResponseOutparam } from "wasi:http/types@0.2.10";
import { poll } from "wasi:io/poll@0.2.10";
import { freeCopies } from "../host/glue.js";

/** @import { IncomingBody, IncomingRequest } from "wasi:http/types@0.2.10" */
/** @import { InputStream, OutputStream } from "wasi:io/streams@0.2.10" */

const PIECE_BYTES = 1n << 20n;
/** The engine's loop cannot watch our streams. So a wait for one lets it run after this many nanoseconds. */
const WAIT_NS = 1_000_000n;

const encoder = new TextEncoder();

/**
 * Waits a moment, or until a stream is ready.
 * @param {InputStream | OutputStream} stream
 */
async function waitFor(stream) {
  const pollables = [stream.subscribe(), subscribeDuration(WAIT_NS)];
  const ready = poll(pollables);
  freeCopies();
  for (const pollable of pollables) pollable[Symbol.dispose]();
  if (!ready.includes(0)) await new Promise((resolve) => setTimeout(resolve));
}

/** @param {unknown} thrown */
const caseOf = (thrown) => Object(thrown).payload?.tag;

/**
 * HTTP's header values are bytes, and the Fetch standard gives each a character.
 * @param {Uint8Array} bytes
 */
function fromLatin1(bytes) {
  return Reflect.apply(String.fromCharCode, undefined, bytes);
}

/** @param {string} text */
function toLatin1(text) {
  // ASCII is the same in UTF-8, which the engine encodes much faster than this loop can.
  const utf8 = encoder.encode(text);
  if (utf8.length === text.length) return utf8;
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return bytes;
}

/** A request of the host's. */
export class Incoming {
  #raw;
  /** @type {IncomingBody | undefined} */
  #body;
  /** @type {InputStream | undefined} */
  #stream;
  #isClosed = false;

  /** @param {IncomingRequest} raw */
  constructor(raw) {
    this.#raw = raw;
    const scheme = raw.scheme()?.tag === "HTTPS" ? "https" : "http";
    /** @readonly */
    this.url = `${scheme}://${raw.authority() ?? "localhost"}${raw.pathWithQuery() ?? "/"}`;
  }

  toRequest() {
    const given = this.#raw.method();
    const method = given.tag === "other" ? given.val : given.tag.toUpperCase();
    const fields = this.#raw.headers();
    /** @type {[string, string][]} */
    const headers = fields.entries().map(([name, value]) => [name, fromLatin1(value)]);
    fields[Symbol.dispose]();
    if (method === "GET" || method === "HEAD") return new Request(this.url, { method, headers });
    const body = new ReadableStream({ pull: (controller) => this.#pull(controller) }, { highWaterMark: 0 });
    return new Request(this.url, { method, headers, body });
  }

  /** @param {ReadableStreamDefaultController} controller */
  async #pull(controller) {
    while (!this.#isClosed) {
      this.#body ??= this.#raw.consume();
      this.#stream ??= this.#body.stream();
      try {
        const piece = this.#stream.read(PIECE_BYTES);
        // The bindings' arrays are of another realm.
        if (piece.length > 0) return controller.enqueue(new Uint8Array(piece.buffer));
      } catch (thrown) {
        if (caseOf(thrown) === "closed") return controller.close();
        throw new TypeError("the request's body was broken off", { cause: thrown });
      }
      await waitFor(this.#stream);
    }
    throw new TypeError("the request is over");
  }

  /** The host wants a stream dropped before its body, and that before its message. */
  close() {
    this.#isClosed = true;
    for (const handle of [this.#stream, this.#body, this.#raw]) handle?.[Symbol.dispose]();
  }
}

/**
 * Headers that belong to the connection are the host's to set, and are left out.
 * @param {Headers} headers
 */
function fieldsOf(headers) {
  const fields = new Fields();
  for (const [name, value] of headers) {
    try {
      fields.append(name, toLatin1(value));
    } catch (thrown) {
      if (caseOf(thrown) === "forbidden") continue;
      fields[Symbol.dispose]();
      throw new TypeError(`the header \`${name}\` has a character that HTTP does not allow`, {
        cause: thrown,
      });
    } finally {
      freeCopies();
    }
  }
  return fields;
}

/** @param {Response} response */
export function responseHead(response) {
  if (response.bodyUsed) throw new TypeError("the body of the response has already been read");
  if (response.status < 200) throw new TypeError(`a response's status cannot be ${response.status}`);
  const head = new OutgoingResponse(fieldsOf(response.headers));
  if (response.status !== 200) head.setStatusCode(response.status);
  return head;
}

/**
 * @param {OutputStream} stream
 * @param {Uint8Array} bytes
 */
async function write(stream, bytes) {
  let done = 0;
  while (done < bytes.length) {
    const room = Number(stream.checkWrite());
    if (room === 0) {
      await waitFor(stream);
      continue;
    }
    try {
      stream.write(bytes.subarray(done, done + room));
    } finally {
      freeCopies();
    }
    done += room;
  }
}

/**
 * @param {ReadableStream} source
 * @param {OutputStream} stream
 */
async function copy(source, stream) {
  const reader = source.getReader();
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    if (!(piece.value instanceof Uint8Array)) {
      throw new TypeError("a body's stream must give Uint8Arrays; encode text with a TextEncoder");
    }
    await write(stream, piece.value);
  }
}

/** @param {unknown} thrown */
function explained(thrown) {
  if (caseOf(thrown) === undefined) return thrown;
  return new TypeError("the caller left, or the body's length is not what its header says", {
    cause: thrown,
  });
}

/**
 * After a failure the body is left unfinished, which tells the caller that the response is not whole.
 * @param {ResponseOutparam} out
 * @param {OutgoingResponse} head
 * @param {ReadableStream | null} source
 * @param {(thrown: unknown) => void} onFailure Called before the body is dropped, which may end the request.
 */
export async function send(out, head, source, onFailure) {
  const body = head.body();
  ResponseOutparam.set(out, { tag: "ok", val: head });
  const stream = body.write();
  try {
    if (source !== null) await copy(source, stream);
  } catch (thrown) {
    onFailure(explained(thrown));
    stream[Symbol.dispose]();
    body[Symbol.dispose]();
    return;
  }
  stream[Symbol.dispose]();
  try {
    OutgoingBody.finish(body, undefined);
  } catch (thrown) {
    onFailure(explained(thrown));
  }
}
