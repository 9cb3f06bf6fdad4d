// The engine reads every body as strict UTF-8: it throws on other bytes, or in a form's files, changes them.
// These methods take the place of its own, and do what the Fetch and File standards say.

import { parseForm } from "./form.js";

const forAll = {
  /** @this {Request | Response | Blob} */
  async text() {
    return new TextDecoder().decode(await this.arrayBuffer());
  },
};

const forMessages = {
  /** @this {Request | Response} */
  async json() {
    return JSON.parse(await forAll.text.call(this));
  },

  /** @this {Request | Response} */
  async formData() {
    const contentType = this.headers.get("content-type") ?? "";
    return parseForm(new Uint8Array(await this.arrayBuffer()), contentType);
  },
};

Object.assign(Blob.prototype, forAll);
Object.assign(Request.prototype, forAll, forMessages);
Object.assign(Response.prototype, forAll, forMessages);
