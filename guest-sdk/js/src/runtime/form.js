// Parses the bodies that HTML forms send, as the Fetch standard's `formData()` does.

const LINE_END = "\r\n";
/** Each byte becomes one character, so a search of the text gives a position in the bytes. */
const ONE_BY_ONE = "latin1";

/** @param {Uint8Array} bytes */
const utf8 = (bytes) => new TextDecoder("utf-8", { ignoreBOM: true }).decode(bytes);

/**
 * The parameters of a header such as `form-data; name="a"`, by their names in lower case.
 * @param {string} header
 */
function parameters(header) {
  /** @type {Map<string, string>} */
  const found = new Map();
  for (const [, name, quoted, bare] of header.matchAll(/;\s*([^\s=;]+)=(?:"([^"]*)"|([^;]*))/g)) {
    if (!found.has(name.toLowerCase())) found.set(name.toLowerCase(), quoted ?? bare.trim());
  }
  return found;
}

/**
 * Browsers escape only quotes and line breaks in a name.
 * @param {string} name
 */
const unescaped = (name) => name.replace(/%(?:0A|0D|22)/g, decodeURIComponent);

/** @param {string} why */
const malformed = (why) => new TypeError(`the body is not a multipart form: ${why}`);

/**
 * @param {FormData} form
 * @param {string} head The part's header lines.
 * @param {Uint8Array<ArrayBuffer>} content
 */
function appendPart(form, head, content) {
  const lines = head.split(LINE_END);
  /** @param {string} start */
  const header = (start) => lines.find((line) => line.toLowerCase().startsWith(start))?.slice(start.length);
  const disposition = parameters(header("content-disposition:") ?? "");
  const name = disposition.get("name");
  if (name === undefined) throw malformed("a part has no name");
  const filename = disposition.get("filename");
  if (filename === undefined) {
    form.append(unescaped(name), utf8(content));
  } else {
    const type = header("content-type:")?.trim() ?? "text/plain";
    form.append(unescaped(name), new File([content], unescaped(filename), { type }));
  }
}

/**
 * RFC 2046, section 5.1.1.
 * @param {Uint8Array<ArrayBuffer>} bytes
 * @param {string | undefined} boundary
 */
function parseMultipart(bytes, boundary) {
  if (!boundary) throw malformed("its content type has no boundary");
  const text = new TextDecoder(ONE_BY_ONE).decode(bytes);
  const first = `--${boundary}`;
  const delimiter = LINE_END + first;
  /** @type {(marker: string, from: number) => number} */
  const find = (marker, from) => {
    const position = text.indexOf(marker, from);
    if (position < 0) throw malformed("it ends before its last boundary");
    return position;
  };
  const form = new FormData();
  let position = text.startsWith(first) ? first.length : find(delimiter, 0) + delimiter.length;
  while (!text.startsWith("--", position)) {
    const headStart = find(LINE_END, position);
    if (text.slice(position, headStart).trim() !== "") throw malformed("a boundary has text after it");
    const headEnd = find(LINE_END + LINE_END, headStart);
    const end = find(delimiter, headEnd + LINE_END.length);
    appendPart(
      form,
      utf8(bytes.subarray(headStart, headEnd)),
      bytes.slice(headEnd + 2 * LINE_END.length, end),
    );
    position = end + delimiter.length;
  }
  return form;
}

/**
 * @param {Uint8Array<ArrayBuffer>} bytes
 * @param {string} contentType
 */
export function parseForm(bytes, contentType) {
  const essence = contentType.split(";")[0].trim().toLowerCase();
  if (essence === "multipart/form-data")
    return parseMultipart(bytes, parameters(contentType).get("boundary"));
  if (essence !== "application/x-www-form-urlencoded") {
    throw new TypeError(`the body is not a form, since its content type is "${contentType}"`);
  }
  const form = new FormData();
  // The `&` keeps a leading `?` in the first name.
  for (const [name, value] of new URLSearchParams(`&${utf8(bytes)}`)) form.append(name, value);
  return form;
}
