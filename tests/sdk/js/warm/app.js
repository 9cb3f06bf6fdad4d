import { Buffer } from "warpbox";

let visits = 0;

export default function () {
  Buffer.zeroed(1 << 20, Uint8Array);
  visits += 1;
  return new Response(String(visits));
}
