// This file asks WebCrypto about private keys and about the signatures of certificates.

import { Tag, children, element, encode } from "./asn1.js";
import { toBinary, toBytes } from "./bytes.js";

/** @typedef {import("./bytes.js").Binary} Binary */
/** @typedef {import("./certificate.js").Certificate} Certificate */

const [pkcs1, ansi, ed25519] = ["\x2a\x86\x48\x86\xf7\x0d\x01\x01", "\x2a\x86\x48\xce\x3d", "\x2b\x65\x70"];
const oid = (/** @type {Binary} */ id) => encode(Tag.oid, id);

/**
 * @param {string} namedCurve
 * @param {number} size
 * @param {Binary} id
 */
const curve = (namedCurve, size, id) => ({ name: "ECDSA", namedCurve, size, id: oid(`${ansi}\x02\x01`) + oid(id) });

/**
 * id is the content of the AlgorithmIdentifier, and size the bytes of a curve's numbers.
 * @type {{name: string, id: Binary, namedCurve?: string, size?: number, hash?: string}[]}
 */
const algorithms = [
  { name: "RSASSA-PKCS1-v1_5", hash: "SHA-256", id: `${oid(`${pkcs1}\x01`)}\x05\0` },
  { name: "Ed25519", id: oid(ed25519) },
  curve("P-256", 32, `${ansi}\x03\x01\x07`),
  curve("P-384", 48, "\x2b\x81\x04\x00\x22"),
  curve("P-521", 66, "\x2b\x81\x04\x00\x23"),
];

/** The hash of each signature algorithm. Ed25519 has its own. */
const hashes = new Map([
  [`${pkcs1}\x0b`, "SHA-256"],
  [`${pkcs1}\x0c`, "SHA-384"],
  [`${pkcs1}\x0d`, "SHA-512"],
  [`${ansi}\x04\x03\x02`, "SHA-256"],
  [`${ansi}\x04\x03\x03`, "SHA-384"],
  [`${ansi}\x04\x03\x04`, "SHA-512"],
  [ed25519, "SHA-512"],
]);

/**
 * Returns the SubjectPublicKeyInfo of a private key, or "" if the key is damaged or of another algorithm.
 * @param {Binary} der PKCS #8, PKCS #1 or SEC 1
 * @returns {Promise<Binary>}
 */
export async function publicHalf(der) {
  const [, second] = children(element(der));
  const wrapped = second?.tag === Tag.sequence;
  const algorithm = algorithms.find(({ id, size, hash }) => {
    if (wrapped) return id === second.content;
    return second?.tag === Tag.octets ? size === second.content.length : hash;
  });
  if (!algorithm) return "";
  const header = encode(Tag.integer, "\0") + encode(Tag.sequence, algorithm.id);
  const pkcs8 = wrapped ? der : encode(Tag.sequence, header + encode(Tag.octets, der));
  try {
    const secret = await crypto.subtle.importKey("pkcs8", toBytes(pkcs8), algorithm, true, ["sign"]);
    const { kty, crv, x, y, n, e } = await crypto.subtle.exportKey("jwk", secret);
    const half = await crypto.subtle.importKey("jwk", { kty, crv, x, y, n, e }, algorithm, true, ["verify"]);
    return toBinary(new Uint8Array(await crypto.subtle.exportKey("spki", half)));
  } catch {
    return "";
  }
}

/** @param {Binary} publicKey */
export async function keyID(publicKey) {
  const sum = new Uint8Array(await crypto.subtle.digest("SHA-256", toBytes(publicKey)));
  return Array.from(sum, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/**
 * A CA may have its issuer's name, so the signature decides, unless WebCrypto cannot check it.
 * @param {Certificate} ca
 */
export async function isRoot(ca) {
  if (ca.subject !== ca.issuer) return false;
  const id = children(element(ca.publicKey))[0].content;
  const [known, hash] = [algorithms.find((each) => each.id === id), hashes.get(ca.algorithm)];
  if (!known || !hash) return true;
  const algorithm = { ...known, hash };
  const fixed = (/** @type {number} */ size) =>
    children(element(ca.signature)).map((number) => number.content.padStart(size, "\0").slice(-size));
  const signature = known.size ? fixed(known.size).join("") : ca.signature;
  return crypto.subtle
    .importKey("spki", toBytes(ca.publicKey), algorithm, false, ["verify"])
    .then((key) => crypto.subtle.verify(algorithm, key, toBytes(signature), toBytes(ca.signed)))
    .catch(() => true);
}
