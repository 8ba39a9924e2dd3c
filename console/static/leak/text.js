// This file turns bytes into plain text. An escaped line break becomes \r, so that \n still counts the file's lines.

import { toBinary, toBytes } from "./bytes.js";

/** @typedef {import("./bytes.js").Binary} Binary */

const colour = /\x1b\[[0-9;]{0,64}[A-Za-z]/g;
const unprintable = /[\0-\x08\x0e-\x1f\x7f-\x9f\ufeff\ufffd]/g;

/** @param {Binary} data */
export function asText(data) {
  const marked = { "\xff\xfe": "utf-16le", "\xfe\xff": "utf-16be" }[data.slice(0, 2)];
  // UTF-16 that has UTF-8 added to it is read as bytes, without its zeros.
  const encoding = marked && !/[\x01-\x7f]{40}/.test(data) ? marked : "utf-8";
  return new TextDecoder(encoding)
    .decode(toBytes(data))
    .replace(colour, "")
    .replace(/\r\n?|[\x85\u2028\u2029]/g, "\n")
    .replaceAll("\xa0", " ")
    .replace(unprintable, "");
}

// After PostgreSQL's \x, everything is hex.
const escape = new RegExp(
  String.raw`\\(?:x(?![\da-fA-F]{38})[\da-fA-F]{2}|u[\da-fA-F]{4}|U[\da-fA-F]{8}|[0-3][0-7]{2}|[abfnrtv\\/"'=:+_-])` +
    String.raw`|%[\da-fA-F]{2}|#01[25]|&(?:#\d{1,7}|#[xX][\da-fA-F]{1,6}|[A-Za-z]{2,8});`,
  "g",
);
/** @type {Record<string, number>} */
const letters = { a: 7, b: 8, t: 9, n: 10, v: 11, f: 12, r: 13 };
const entities = new Map(
  Object.entries({
    ...{ amp: "&", lt: "<", gt: ">", quot: '"', apos: "'", nbsp: " ", sol: "/", bsol: "\\", plus: "+", equals: "=" },
    ...{ colon: ":", period: ".", lowbar: "_", percnt: "%", num: "#", comma: ",", NewLine: "\n", Tab: "\t" },
  }),
);

/**
 * Returns the code point or byte that an escape stands for, or NaN.
 * @param {string} text
 */
function codeOf(text) {
  const [mark, second] = text;
  if (mark === "%") return parseInt(text.slice(1), 16);
  if (mark === "&" && second === "#") return Number(`0${text.slice(2, -1)}`);
  if (mark === "&") return entities.get(text.slice(1, -1))?.charCodeAt(0) ?? NaN;
  if (text.length === 2) return letters[second] ?? text.charCodeAt(1);
  return "xuU".includes(second) ? parseInt(text.slice(2), 16) : parseInt(text.slice(1), 8);
}

/**
 * Leaves the escapes of bytes that no text has: in C:\bob, \b is no backspace.
 * @param {string} text
 */
function plain(text) {
  const code = codeOf(text);
  if (code === 10) return "\r";
  if (code === 13 || code === 0xfeff) return "";
  if (code === 0xa0) return " ";
  return code === 9 || code === 27 || (code >= 32 && code < 127) ? String.fromCharCode(code) : text;
}

/**
 * Undoes the escapes of JSON, source code, URLs, HTML and syslog, also within each other.
 * @param {string} text
 */
export function unescape(text) {
  const maxLayers = 6;
  const inQuery = /%2B|-----BEGIN\+/;
  for (let layer = 0, before = Infinity; layer < maxLayers && text.length < before; layer++) {
    before = text.length;
    if (inQuery.test(text)) {
      text = text.replace(/[^ \t\r\n"']+/g, (word) => (inQuery.test(word) ? word.replaceAll("+", " ") : word));
    }
    text = text.replace(escape, plain).replace(colour, "");
  }
  return text;
}

/**
 * Undoes one layer of escapes in a string of bytes.
 * @param {string} text
 * @returns {Binary}
 */
export function unescapeBytes(text) {
  const utf8 = (/** @type {string} */ chars) => toBinary(new TextEncoder().encode(chars));
  return utf8(text).replace(escape, (found) => {
    const code = codeOf(found);
    if ("#&".includes(found[0]) || code > 0x10ffff) return found;
    return "uU".includes(found[1]) ? utf8(String.fromCodePoint(code)) : String.fromCharCode(code);
  });
}

/**
 * Joins the lines that quoted-printable has broken, and puts their breaks after the joined line.
 * @param {string} text
 */
export function unquoteMail(text) {
  if (!/quoted-printable/i.test(text)) return text;
  let breaks = "";
  const joined = text.replace(/=?\n/g, (end) => {
    const all = `${breaks}\n`;
    breaks = end === "\n" ? "" : all;
    return end === "\n" ? all : "";
  });
  return joined.replace(/=([\da-fA-F]{2})/g, (found, hex) => (plain(`%${hex}`).length > 1 ? found : plain(`%${hex}`)));
}
