import { Tag, children, element } from "./asn1.js";

/** @typedef {import("./bytes.js").Binary} Binary */
/** @typedef {import("./asn1.js").Element} Element */

/**
 * @typedef {object} Certificate
 * @property {Binary} der
 * @property {Binary} issuer
 * @property {Binary} subject
 * @property {Binary} publicKey the SubjectPublicKeyInfo
 * @property {boolean} isCA
 * @property {Binary} signed
 * @property {Binary} algorithm the signature's OID
 * @property {Binary} signature
 */

const [versionTag, extensionsTag] = [0xa0, 0xa3];
const basicConstraints = "\x55\x1d\x13";

/** The tags of a certificate, down to the values of its names and extensions. */
const shape = (() => {
  const algorithm = "30\\(06 (?:05 |06 |30\\(\\))?\\)";
  const name = "30\\((?:31\\((?:30\\(06 \\w\\w \\))+\\))*\\)";
  const extensions = "a3\\(30\\((?:30\\(06 (?:01 )?04 \\))*\\)\\)";
  const signed = `(?:a0\\(02 \\))?02 ${algorithm}${name}30\\(1[78] 1[78] \\)${name}30\\(${algorithm}03 \\)`;
  return new RegExp(`^30\\(30\\(${signed}(?:81 )?(?:82 )?(?:${extensions})?\\)${algorithm}03 \\)$`);
})();

/**
 * @param {Element} e
 * @returns {string} as in "30(06 05 )"
 */
function outline(e, depth = 0) {
  const [constructed, maxDepth] = [0x20, 6];
  const tag = e.tag.toString(16).padStart(2, "0");
  if (!(e.tag & constructed)) return `${tag} `;
  const inner = depth < maxDepth ? children(e) : [];
  if (e.content && !inner.length) return "damaged";
  // The parameters of RSA-PSS have a structure of their own.
  if (e.tag === Tag.sequence && inner[0]?.tag === Tag.oid && inner[1]?.tag === Tag.sequence) {
    return inner.length === 2 ? "30(06 30())" : "damaged";
  }
  return `${tag}(${inner.map((child) => outline(child, depth + 1)).join("")})`;
}

/**
 * Returns null for anything that only looks like a certificate, since all of a certificate's bytes are sent.
 * @param {Element} whole
 * @returns {Certificate | null}
 */
export function parseCertificate(whole) {
  if (!shape.test(outline(whole))) return null;
  const [signed, algorithm, signature] = children(whole);
  const fields = children(signed).filter((field) => field.tag !== versionTag);
  const [, signedAlgorithm, issuer, , subject, publicKey] = fields;
  // Text in a signature is what followed a certificate that was cut.
  if (signedAlgorithm.raw !== algorithm.raw || /[\t\n\r -~]{24}/.test(signature.content)) return null;
  const extensions = children(children(fields.find((field) => field.tag === extensionsTag))[0]).map(children);
  const constraints = extensions.find(([id]) => id.content === basicConstraints)?.at(-1);
  const [ca] = children(constraints && element(constraints.content));
  return {
    der: whole.raw,
    issuer: issuer.raw,
    subject: subject.raw,
    publicKey: publicKey.raw,
    isCA: ca?.tag === Tag.boolean && ca.content !== "\0",
    signed: signed.raw,
    algorithm: children(algorithm)[0].content,
    signature: signature.content.slice(1),
  };
}
