import { Buffer, store } from "warpbox";
import { checkFetches } from "./fetches.js";
import { routes } from "./upstream.js";

// Top-level code runs for each request, so it can use the GPU.
const count = store.get("count", Int32Array)?.at(0) ?? 0;
store.put("count", Buffer.from([count + 1], Int32Array));

export default async function (request, env) {
  const { pathname, searchParams } = new URL(request.url);
  if (pathname in routes) return routes[pathname](request, searchParams);
  if (pathname === "/fetches") return checkFetches();
  if (pathname.startsWith("/proxy/")) {
    const onward = new Request(`${env.NEXT}${pathname.slice("/proxy".length)}?${searchParams}`, request);
    return fetch(onward);
  }
  if (pathname === "/throw") throw new Error("a secret");
  if (pathname === "/nothing") return undefined;
  if (pathname === "/relay") return fetch(env.NEXT, { method: "POST", body: await request.text() });
  const bytes = Buffer.from(await request.arrayBuffer(), Uint8Array);
  await bytes.ready();
  const headers = { "x-seen": `${request.method} ${pathname} ${count}` };
  return new Response(bytes.read().reverse(), { status: 201, headers });
}
