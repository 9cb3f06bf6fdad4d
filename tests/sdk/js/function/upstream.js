// What the checks of fetches.js send their requests to, and responses that fail.

import { exit } from "warpbox";

/** A body that sends a little, and then has `end` called. */
export function started(end) {
  return new ReadableStream({
    async start(controller) {
      controller.enqueue(new TextEncoder().encode("start"));
      await new Promise((resolve) => setTimeout(resolve, 50));
      end(controller);
    },
  });
}

const ENDINGS = {
  close: (controller) => controller.close(),
  error: (controller) => controller.error(new Error("midway")),
  text: (controller) => controller.enqueue("not bytes"),
  exit: () => exit(0),
};

export const routes = {
  async "/redirect"(request, query) {
    await request.arrayBuffer();
    const headers = query.has("to") ? { location: query.get("to") } : {};
    return new Response("moved", { status: Number(query.get("status")), headers });
  },
  "/countdown"(_, query) {
    const left = Number(query.get("left"));
    if (left === 0) return new Response("zero");
    return new Response(null, { status: 302, headers: { location: `?left=${left - 1}` } });
  },
  async "/seen"(request) {
    const { method, headers } = request;
    const isForm = headers.get("content-type")?.startsWith("multipart/");
    const body = isForm ? await (await request.formData()).get("file").text() : await request.text();
    return Response.json([
      method,
      body,
      headers.has("content-type"),
      headers.get("x-kept"),
      headers.has("cookie"),
    ]);
  },
  "/piped": (request) => new Response(new Request(request).body.pipeThrough(new TransformStream())),
  "/empty": () => new Response(null, { status: 204 }),
  "/stream": (_, query) => new Response(started(ENDINGS[query.get("end")])),
  "/lose"() {
    [1].forEach(async () => {
      await null;
      throw new RangeError("lost in a function");
    });
    return new Response("answered");
  },
};
