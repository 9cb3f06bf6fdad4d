// The engine's `fetch` sends one request, and ignores `redirect`. This one follows the Fetch standard's
// "HTTP-redirect fetch". Each hop is a request of its own, so the host checks each against the allow-list.

import { relayed, replaceConstructor, stallingOnFailure } from "./streams.js";

/** The standard's limit. */
const MOST_REDIRECTS = 20;
const REDIRECT_STATUSES = [301, 302, 303, 307, 308];
const MODES = ["follow", "error", "manual"];
const BODY_HEADERS = /^content-(encoding|language|length|location|type)$/;
/** The standard names the first. A browser would not let a script set the others. */
const ORIGIN_HEADERS = /^(authorization|cookie|host|proxy-authorization)$/;

/**
 * What the engine forgets of a request.
 * @typedef {object} Details
 * @property {RequestRedirect} redirect
 * @property {BodyInit | null} source The body as it was given. A stream cannot be sent again.
 */

/** @type {WeakMap<Request, Details>} */
const details = new WeakMap();
const sendOnce = globalThis.fetch;
/** The URL of the request that is being answered, which relative ones start from. */
let location = "http://localhost/";

/** @param {string} url */
export function setLocation(url) {
  location = url;
}

Object.defineProperty(globalThis, "location", { get: () => new URL(location), configurable: true });

const { redirect: redirectTo } = Response;
Response.redirect = (url, status) => redirectTo.call(Response, new URL(url, location), status ?? 302);

/**
 * @param {Request} request
 * @returns {Details}
 */
function detailsOf(request) {
  return details.get(request) ?? { redirect: "follow", source: request.body };
}

/**
 * A copy that later changes to `body` do not reach.
 * @param {any} body
 * @returns {BodyInit}
 */
function snapshot(body) {
  if (body instanceof ArrayBuffer) return body.slice(0);
  if (ArrayBuffer.isView(body)) return new Uint8Array(body.buffer, body.byteOffset, body.byteLength).slice();
  if (body instanceof Blob || body instanceof ReadableStream) return body;
  if (!(body instanceof FormData)) return String(body);
  const form = new FormData();
  for (const [name, value] of body) form.append(name, value);
  return form;
}

replaceConstructor("Request", (make, input, init) => {
  const inherited = input instanceof Request ? detailsOf(input) : { redirect: "follow", source: null };
  const redirect = init?.redirect ?? inherited.redirect;
  if (!MODES.includes(redirect)) throw new TypeError(`\`redirect\` must be one of ${MODES.join(", ")}`);
  const given = init?.body ?? null;
  const source = given === null ? inherited.source : snapshot(given);
  if (source instanceof ReadableStream) {
    const body = relayed(given ?? input.body);
    const original = init;
    // `init` may be a `Request`, whose fields a spread would miss.
    init = new Proxy({}, { get: (_, field) => (field === "body" ? body : original?.[field]) });
  }
  const isResolved = input instanceof Request || input === location;
  const request = make(isResolved ? input : new URL(input, location).href, init);
  details.set(request, { redirect, source });
  return request;
});

const { clone } = Request.prototype;
Object.defineProperties(Request.prototype, {
  redirect: {
    get() {
      return details.get(this)?.redirect ?? "follow";
    },
    configurable: true,
  },
  clone: {
    /** @this {Request} */
    value() {
      const copy = clone.call(this);
      details.set(copy, detailsOf(this));
      return copy;
    },
  },
});

/**
 * A request, in a form that outlasts being sent.
 * @typedef {object} Hop
 * @property {URL} url
 * @property {string} method
 * @property {[string, string][]} headers
 * @property {BodyInit | null} body
 */

/**
 * @param {Hop} hop
 * @param {number} status
 * @param {string} target
 * @returns {Hop}
 */
function redirected(hop, status, target) {
  const next = { ...hop, url: new URL(target, hop.url) };
  /** @param {RegExp} names */
  const removeHeaders = (names) => {
    next.headers = next.headers.filter(([name]) => !names.test(name));
  };
  if (!["http:", "https:"].includes(next.url.protocol) || next.url.username || next.url.password) {
    throw new TypeError(`${hop.url} redirects to an address that is not plain HTTP or HTTPS`);
  }
  if (status !== 303 && hop.body instanceof ReadableStream) {
    throw new TypeError(`${hop.url} redirects, and a body that is a stream cannot be sent again`);
  }
  const becomesGet = status === 303 ? hop.method !== "HEAD" : status < 303 && hop.method === "POST";
  if (becomesGet) {
    next.method = "GET";
    next.body = null;
    removeHeaders(BODY_HEADERS);
  }
  // A form gets a new boundary each time that it is encoded.
  if (next.body instanceof FormData) removeHeaders(/^content-(length|type)$/);
  if (next.url.origin !== hop.url.origin) removeHeaders(ORIGIN_HEADERS);
  return next;
}

/**
 * @param {Request} request
 * @returns {Promise<Response>}
 */
function send(request) {
  const { source } = detailsOf(request);
  if (!(source instanceof ReadableStream) || request.body === null) return sendOnce(request);
  const { url, method, headers, signal, body } = request;
  return new Promise((resolve, reject) => {
    const guarded = stallingOnFailure(body, (cause) => {
      reject(new TypeError(`the body of the request to ${url} failed`, { cause }));
    });
    sendOnce(url, { method, headers, signal, body: guarded }).then(resolve, reject);
  });
}

/**
 * @param {RequestInfo | URL} input
 * @param {RequestInit} [init]
 */
async function fetch(input, init = undefined) {
  const request = new Request(input, init);
  const { redirect, source } = detailsOf(request);
  /** @type {Hop} */
  let hop = {
    url: new URL(request.url),
    method: request.method,
    headers: [...request.headers],
    body: source,
  };
  let response = await send(request);
  for (let count = 0; redirect !== "manual" && REDIRECT_STATUSES.includes(response.status); count++) {
    if (redirect === "error") throw new TypeError(`${hop.url} redirects, and \`redirect\` is "error"`);
    const target = response.headers.get("location");
    if (target === null) break;
    if (count === MOST_REDIRECTS) throw new TypeError(`${request.url} redirects more than ${count} times`);
    hop = redirected(hop, response.status, target);
    const { url, ...options } = hop;
    response = await sendOnce(url.href, { ...options, signal: request.signal });
    Object.defineProperty(response, "redirected", { value: true });
  }
  return response;
}

Object.assign(globalThis, { fetch });
