// The web's bodies, and the rejections that nobody handles.

import { args } from "warpbox";
import { same } from "./expect.js";

const ascii = (text) => [...new TextEncoder().encode(text)];
const bytesOf = async (blob) => new Uint8Array(await blob.arrayBuffer());
const form = (body, type) => new Response(body, { headers: { "content-type": type } }).formData();
const failure = (promise) => promise.then(String, (error) => error.name);

export async function texts() {
  const bytes = Uint8Array.of(0xef, 0xbb, 0xbf, 0x22, 0x6e, 0xef, 0x76, 0xc3, 0xa9, 0x22);
  const request = () => new Request("http://a.test/", { method: "POST", body: bytes });
  for (const body of [new Response(bytes), request(), new Blob([bytes])]) {
    same(await body.text(), '"n\ufffdvé"');
  }
  for (const body of [new Response(bytes), request()]) {
    same(await body.json(), "n\ufffdvé");
    same(await failure(body.text()), "TypeError");
  }
  same(await new Response(null).text(), "");
  same(await failure(new Response("{").json()), "SyntaxError");
  same(await Response.json({ ratio: 0 / 0, most: Infinity }).text(), '{"ratio":null,"most":null}');
}

export async function forms() {
  const every = Uint8Array.from([...Array(256).keys(), ...ascii("\r\n--cu\r\n\r\n")]);
  const body = Uint8Array.from([
    ...ascii('preamble\r\n--cut\r\ncontent-disposition: form-data; filename="é;%22.raw"; name="image"\r\n'),
    ...ascii("Content-Type: image/x-raw\r\n\r\n"),
    ...every,
    ...ascii("\r\n--cut\r\nContent-Disposition: form-data; name=note\r\n\r\né"),
    0xff,
    ...ascii('\r\n--cut\r\nContent-Disposition: form-data; name="none"; filename=""\r\n\r\n\r\n--cut--\r\n'),
  ]);
  const type = 'Multipart/Form-Data; charset=utf-8; boundary="cut"';
  const parsed = await form(body, type);
  const image = parsed.get("image");
  const none = parsed.get("none");
  same([image.name, image.type, await bytesOf(image)], ['é;".raw', "image/x-raw", every]);
  same([parsed.get("note"), none.name, none.size], ["é\ufffd", "", 0]);
  same(await bytesOf((await new Response(parsed).formData()).get("image")), every);

  same(await failure(form(body.subarray(0, -6), type)), "TypeError");
  same(await failure(form(body, "multipart/form-data")), "TypeError");
  same(await failure(form("a=b", "text/plain")), "TypeError");
  const plain = await form(
    Uint8Array.from([...ascii("a=b+%C3%A9&c="), 0xff]),
    "application/x-www-form-urlencoded",
  );
  same(Object.fromEntries(plain), { a: "b é", c: "\ufffd" });
}

const lost = () => new RangeError("lost");
async function fails() {
  throw lost();
}

const LOSSES = {
  kept: () => [fails()],
  callback: () =>
    [1].forEach(async () => {
      await null;
      throw lost();
    }),
  method: () =>
    new (class {
      async run(_ = JSON.parse("{")) {}
    })().run(),
  executor: () => new Promise((_, reject) => setTimeout(reject, 1, lost())),
  subclass: () => new (class extends Promise {})((_, reject) => reject(lost())),
  chain: () => Promise.reject(lost()).then(String).finally(String),
  resolved: () => Promise.resolve(fails()),
  combined: () => Promise.all([fails()]),
  resolvers: () => Promise.withResolvers().reject(lost()),
  generator: () =>
    (async function* () {
      yield await fails();
    })().next(),
  builtIn: () => new Response(new ReadableStream({ pull: fails })).arrayBuffer(),
};

/** Loses a rejection in the way that the second argument names. */
export function loses() {
  return [LOSSES[args[1]]()];
}

export async function handles() {
  const early = fails();
  await null;
  same(await failure(early), "RangeError");
  same(await failure(Promise.all([fails(), fails()])), "RangeError");
  same(await failure(Promise.any([fails()])), "AggregateError");
  same(await failure((async () => fails())().finally(String)), "RangeError");
  same(await failure(LOSSES.subclass()), "RangeError");
  same(await failure(LOSSES.generator()), "RangeError");
  same(await failure(LOSSES.builtIn()), "RangeError");
  same((await Promise.allSettled([fails()]))[0].status, "rejected");

  // An async function is still what it was written as.
  class Base {
    name() {
      return this.own;
    }
  }
  class Derived extends Base {
    own = "own";
    static async make() {
      return new this();
    }
    async name(first, { second } = { second: 2 }, ...rest) {
      return [super.name(), first, second, rest, arguments.length];
    }
  }
  const derived = await Derived.make();
  same(await derived.name(1, undefined, 3), ["own", 1, 2, [3], 3]);
  const curried = async (a) => async (b) => ({ sum: a + b });
  same([await (await curried(1))(2), curried.name, derived.name.length], [{ sum: 3 }, "curried", 1]);
}
