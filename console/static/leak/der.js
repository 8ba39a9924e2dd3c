// This file finds certificates and private keys in bytes. Whatever starts like one is either read or reported.

import { children, element } from "./asn1.js";
import { parseCertificate } from "./certificate.js";
import { Kind } from "./finding.js";

/** @typedef {import("./bytes.js").Binary} Binary */
/** @typedef {import("./finding.js").Finding} Finding */

const long = String.raw`\x30(?:\x81[^]|\x82[^]{2})`;
const sequence = String.raw`\x30(?:[\0-\x7f]|\x81[^]|\x82[^]{2})`;
const certificate = String.raw`${long}(?:${sequence}\xa0\x03\x02\x01|${long}\x02[\x02-\x15])`;
// A version 1 certificate with a serial number of one byte starts as a request or a revocation list does.
const signed = String.raw`${long}${long}\x02\x01`;
// PKCS #8, PKCS #1 and SEC 1, and then PKCS #8 that PBES2 has encrypted.
const algorithm = String.raw`\x30[\x05-\x13]\x06(?:[\x07\x09]\x2a|\x03\x2b)`;
const key = String.raw`${sequence}\x02\x01[\0\x01](?:${algorithm}|\x02[\x41\x81\x82]|\x04[\x1c\x20\x30\x42])`;
const encrypted = String.raw`${sequence}\x30[^]\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x05\x0d`;

/** Matches the start of a certificate or key. */
export const derStart = new RegExp(`(${certificate})|(${signed})|(${key})|${encrypted}`);

/** @param {Binary} data */
export function isKeystore(data) {
  const head = data.slice(0, 32);
  return head[0] === "\x30" && head.includes("\x02\x01\x03\x30") && head.includes("\x2a\x86\x48\x86\xf7\x0d\x01\x07");
}

/**
 * @param {Binary} data
 * @returns {Finding[]}
 */
export function readDER(data) {
  const wrapperSize = 40; // within this, PKCS #8 has the start of the key that it wraps
  const starts = new RegExp(derStart, "g");
  const found = [];
  for (let start = starts.exec(data), next; start; start = next) {
    const [, isCertificate, isSigned, isKey] = start;
    if (isKey) starts.lastIndex = start.index + wrapperSize;
    next = starts.exec(data);
    // What runs into the next start was cut, and would take bytes that are not its own.
    const room = data.slice(start.index, next?.index);
    const whole = element(room);
    if (!isCertificate && !isSigned) {
      found.push({ kind: Kind.privateKey, key: isKey && children(whole).length ? whole?.raw : undefined });
      continue;
    }
    const parsed = whole && parseCertificate(whole);
    // For the same reason, a certificate must end where the data does.
    if (parsed && !/[^\t\n\r ]/.test(room.slice(parsed.der.length))) {
      found.push({ kind: Kind.certificate, certificate: parsed });
    } else if (parsed || isCertificate) {
      found.push({ kind: Kind.unreadable });
    }
  }
  return found;
}
