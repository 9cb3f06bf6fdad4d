// Checks `fetch`. NEXT and OTHER are allowed origins that serve upstream.js, and DENIED is not allowed.

import { env } from "warpbox";
import { started } from "./upstream.js";

function same(actual, expected) {
  const got = JSON.stringify(actual);
  const wanted = JSON.stringify(expected);
  if (got !== wanted) throw new Error(`${got} is not ${wanted}`);
}

const via = (status, to) => `${env.NEXT}/redirect?${new URLSearchParams({ status, to })}`;
const seen = async (...args) => (await fetch(...args)).json();
const failure = (...args) => fetch(...args).then(String, (error) => error.name);

export async function checkFetches() {
  const direct = await fetch(`${env.NEXT}/seen`);
  const followed = await fetch(via(302, "/seen"));
  same([direct.redirected, followed.redirected, followed.url], [false, true, `${env.NEXT}/seen`]);

  const headers = { "x-kept": "yes", cookie: "a=b" };
  for (const [status, method, arrivesAs] of [
    [301, "POST", "GET"],
    [302, "POST", "GET"],
    [302, "PUT", "PUT"],
    [303, "PUT", "GET"],
    [307, "POST", "POST"],
    [308, "POST", "POST"],
  ]) {
    const hasBody = arrivesAs !== "GET";
    const request = new Request(via(status, "/seen"), { method, headers, body: "sent" });
    same(await seen(request), [arrivesAs, hasBody ? "sent" : "", hasBody, "yes", true]);
  }
  same(await seen(via(307, `${env.OTHER}/seen`), { headers }), ["GET", "", false, "yes", false]);

  const bytes = Uint8Array.of(97);
  const pending = seen(via(307, "/seen"), { method: "POST", body: bytes });
  bytes[0] = 98;
  same((await pending)[1], "a");
  const form = new FormData();
  form.append("file", new Blob(["in a form"]), "name");
  same((await seen(via(308, "/seen"), { method: "POST", body: form }))[1], "in a form");
  const stream = (end) => ({ method: "POST", body: started((controller) => controller[end]()) });
  same((await seen(`${env.NEXT}/seen`, stream("close")))[1], "start");
  same((await seen(via(303, "/seen"), stream("close")))[0], "GET");
  same(await failure(via(307, "/seen"), stream("close")), "TypeError");
  same(await failure(`${env.NEXT}/seen`, stream("error")), "TypeError");

  const manual = new Request(via(301, "/seen"), { redirect: "manual" });
  const stopped = await fetch(manual.clone());
  same([manual.redirect, stopped.status, stopped.headers.get("location")], ["manual", 301, "/seen"]);
  same((await fetch(`${env.NEXT}/redirect?status=302`)).status, 302);
  same(await failure(via(302, "/seen"), { redirect: "error" }), "TypeError");
  same(await failure(via(302, "/seen"), { redirect: "sideways" }), "TypeError");
  same(await failure(via(302, "data:,text")), "TypeError");
  same(await failure(via(302, env.DENIED)), "TypeError");
  same(await (await fetch(`${env.NEXT}/countdown?left=20`)).text(), "zero");
  same(await failure(`${env.NEXT}/countdown?left=21`), "TypeError");
  return new Response("checked");
}
