/** @typedef {import("./bytes.js").Binary} Binary */
/** @typedef {{tag: number, content: Binary, raw: Binary}} Element */

export const Tag = Object.freeze({ boolean: 1, integer: 2, bits: 3, octets: 4, oid: 6, sequence: 0x30 });

/**
 * Returns the DER element of up to 64 KiB at an offset, or null if it is not whole.
 * @param {Binary} data
 * @param {number} [at]
 * @returns {Element | null}
 */
export function element(data, at = 0) {
  const byte = (/** @type {number} */ n) => data.charCodeAt(at + n);
  let [header, length] = [2, byte(1)];
  if (length === 0x81) [header, length] = [3, byte(2)];
  else if (length === 0x82) [header, length] = [4, byte(2) * 256 + byte(3)];
  else if (length > 0x7f) return null;
  const end = at + header + length;
  return end <= data.length ? { tag: byte(0), content: data.slice(at + header, end), raw: data.slice(at, end) } : null;
}

/**
 * Returns the elements within another, or none if they do not fill it exactly.
 * @param {Element | null | undefined} parent
 * @returns {Element[]}
 */
export function children(parent) {
  const all = [];
  for (let at = 0; parent && at < parent.content.length; ) {
    const child = element(parent.content, at);
    if (!child) return [];
    all.push(child);
    at += child.raw.length;
  }
  return all;
}

/**
 * @param {number} tag
 * @param {Binary} content
 * @returns {Binary}
 */
export function encode(tag, content) {
  const n = content.length;
  const length = n < 0x80 ? [n] : n < 0x100 ? [0x81, n] : [0x82, n >> 8, n & 0xff];
  return String.fromCharCode(tag, ...length) + content;
}
