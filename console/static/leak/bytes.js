// Bytes are kept in strings, one in each character, so that regular expressions can search them.

/** @typedef {string} Binary */

/**
 * @param {Uint8Array} bytes
 * @returns {Binary}
 */
export function toBinary(bytes) {
  const step = 8192; // a call takes only so many arguments
  let data = "";
  for (let at = 0; at < bytes.length; at += step) {
    data += Reflect.apply(String.fromCharCode, null, bytes.subarray(at, at + step));
  }
  return data;
}

/** @param {Binary} data */
export function toBytes(data) {
  const bytes = new Uint8Array(data.length);
  for (let at = 0; at < data.length; at++) bytes[at] = data.charCodeAt(at);
  return bytes;
}

/**
 * Decodes base64 digits of either alphabet, which have no padding and may be truncated.
 * @param {string} digits
 * @returns {Binary}
 */
export function decode(digits) {
  const whole = digits.length % 4 === 1 ? digits.slice(0, -1) : digits;
  return atob(whole.replaceAll("-", "+").replaceAll("_", "/"));
}
