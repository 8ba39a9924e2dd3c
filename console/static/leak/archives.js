// This file unpacks gzip and zlib, and recognises the archives that are left to the command line.

import { toBinary, toBytes } from "./bytes.js";

/** @typedef {import("./bytes.js").Binary} Binary */

/** Matches the start of gzip or zlib. */
export const compressed = /^(?:\x1f\x8b\x08|x[\x01\x9c\xda])/;

/** Matches a header anywhere. After the start, a short magic number needs more bytes to rule out chance. */
export const archive = new RegExp(
  [
    String.raw`^(?:PK\x03\x04|\x28\xb5\x2f\xfd)`,
    String.raw`PK\x03\x04[\x0a-\x3f][\0\x03]`,
    String.raw`\x1f\x8b\x08[\0-\x1f][^]{4}[\0\x02\x04][\0-\x13\xff]`,
    String.raw`BZh[1-9]1AY&SY|ustar(?:  )?\0|\xfd7zXZ\0|7z\xbc\xaf\x27\x1c|Rar!\x1a\x07`,
  ].join("|"),
);

/**
 * Returns what could be unpacked, and whether that is all.
 * @param {Binary} data that starts as gzip or zlib does
 * @param {number} limit
 * @returns {Promise<{content: Binary, whole: boolean}>}
 */
export async function inflate(data, limit) {
  // The browser unpacks a piece at once, so small pieces keep it near the limit.
  const piece = 16 << 10;
  let at = 0;
  const pieces = new ReadableStream({
    pull: (stream) => (at < data.length ? stream.enqueue(toBytes(data.slice(at, (at += piece)))) : stream.close()),
  });
  const reader = pieces.pipeThrough(new DecompressionStream(data[0] === "x" ? "deflate" : "gzip")).getReader();
  let content = "";
  try {
    while (content.length <= limit) {
      const { done, value } = await reader.read();
      if (done) return { content, whole: true };
      content += toBinary(value);
    }
    await reader.cancel();
    return { content: "", whole: false };
  } catch {
    return { content, whole: false };
  }
}
