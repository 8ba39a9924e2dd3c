// This file finds bytes that were printed as numbers: hex, or a program's list such as [45 45 66].

import { toBinary } from "./bytes.js";

/** @typedef {import("./bytes.js").Binary} Binary */

/** Less than one line of xxd -p, so that even the start of a certificate is noticed. */
const minBytes = 24;

/** @param {string} word */
function hex(word) {
  const digits = word.replace(/^0x(?=.$)/, "0").replace(/^0?x/, "");
  if (digits.length % 2 || digits.includes("x")) return null;
  const value = (/** @type {number} */ at) => (digits.charCodeAt(at) & 15) + (digits.charCodeAt(at) > 64 ? 9 : 0);
  if (digits.length === 2) return String.fromCharCode(value(0) * 16 + value(1));
  return toBinary(new Uint8Array(digits.length / 2).map((_, i) => value(2 * i) * 16 + value(2 * i + 1)));
}

/** @param {string} word */
function decimal(word) {
  const n = word.length <= 4 ? Number(word) : NaN;
  return n >= -128 && n <= 255 ? String.fromCharCode(n & 0xff) : null; // Java prints bytes with a sign
}

const notations = [
  { list: /\b[\da-fA-Fx][\da-fA-Fx\s,:-]{47}[\da-fA-Fx\s,:-]*/g, word: /[\da-fA-Fx]+/g, parse: hex },
  { list: /-?\b\d[\d\s,-]{46}[\d\s,-]*/g, word: /[\d-]+/g, parse: decimal },
];

/**
 * @param {string} text
 * @returns {Generator<{at: number, data: Binary}>}
 */
export function* numberLists(text) {
  for (const { list, word, parse } of notations) {
    for (const found of text.matchAll(list)) {
      let [at, data] = [0, ""];
      for (const each of found[0].matchAll(word)) {
        const bytes = parse(each[0]);
        if (!data) at = found.index + each.index;
        if (bytes === null && data.length >= minBytes) yield { at, data };
        data = bytes === null ? "" : data + bytes;
      }
      if (data.length >= minBytes) yield { at, data };
    }
  }
}

const group = (/** @type {number} */ size) => String.raw`(?:[ \t]{1,3}[\da-f]{${2 * size}}){${16 / size}}`;
const dumpLine = new RegExp(String.raw`\b(?:0x)?([\da-f]{4,8}):?(?:${[1, 2, 4, 8].map(group).join("|")})\b`, "gi");

/**
 * Returns the offset of the first dump of xxd, hexdump, od or tcpdump, or -1. A dump is told by its offsets.
 * @param {string} text
 */
export function findDump(text) {
  const maxLine = 1024;
  for (const { 0: line, 1: offset, index } of text.matchAll(dumpLine)) {
    const below = text.slice(index + line.length, index + maxLine).toLowerCase();
    const follows = (/** @type {number} */ base) =>
      below.includes((parseInt(offset, base) + 16).toString(base).padStart(offset.length, "0"));
    if (follows(16) || (/^[0-7]+$/.test(offset) && follows(8))) return index;
  }
  return -1;
}
