// The console's counterpart of adapters/leak. It reads less, and reports what it cannot read as a kind that keeps the
// incident open. Only certificates, key ids, verified claims, kinds and line numbers leave this module.

import { toBinary } from "./bytes.js";
import { claimsOf, signingKeys } from "./claims.js";
import { Kind } from "./finding.js";
import { isRoot, keyID, publicHalf } from "./keys.js";
import { Search } from "./search.js";

/** @typedef {import("./certificate.js").Certificate} Certificate */
/** @typedef {import("./finding.js").Finding} Finding */

/**
 * @typedef {object} LeakedCredential as protojson has it
 * @property {string} source
 * @property {string} kind
 * @property {{der: string}} [certificate]
 * @property {{der: string}[]} [intermediates]
 * @property {string} [keyId]
 * @property {import("./claims.js").TokenClaims} [token]
 */

/** The largest file, in bytes. */
export const maxSize = 16 << 20;
// The server's limits.
const [maxCredentials, maxIntermediates] = [500, 8];

/** @type {string[]} the kinds that stand for something that was not read, and so may be any credential */
export const unreadKinds = [Kind.unreadable, Kind.keystore, Kind.archive];

/**
 * Returns what the server may know of each credential in a file. Its own errors are worded for the user.
 * @param {Uint8Array} bytes
 * @param {() => Promise<import("./claims.js").ListTokenKeysResponse>} tokenKeys called only if there is a whole JWT
 * @returns {Promise<LeakedCredential[]>}
 */
export async function find(bytes, tokenKeys) {
  if (bytes.length > maxSize) throw new Error(`The file is larger than ${maxSize >> 20} MiB, the limit: split it.`);
  if (!crypto.subtle) {
    throw new Error("A browser checks keys only over HTTPS or on localhost. Run purser contain on the file.");
  }
  const found = distinct(await new Search(8 * maxSize).read(toBinary(bytes)));
  checkCount(found.filter((f) => f.key));
  checkCount(found.filter((f) => !f.key && !f.certificate?.isCA));
  const credentials = await publicParts(found, found.some((f) => f.token) ? signingKeys(await tokenKeys()) : []);
  if (!credentials.length) {
    throw new Error(
      "The file has no credential that the browser can read, and a CA's certificate without its key is none. " +
        "Give a kubeconfig with a user, a client certificate or a token.",
    );
  }
  if (credentials.every(({ kind }) => unreadKinds.includes(kind))) {
    const [{ kind, source }] = credentials;
    throw new Error(
      `Nothing was done, since the browser cannot read the ${kind} (${source || "in the file"}), and it may still ` +
        "work. Run purser contain on the file: it reads more formats, and the files that a kubeconfig names.",
    );
  }
  return credentials;
}

/** @param {Finding[] | LeakedCredential[]} all */
function checkCount(all) {
  if (all.length > maxCredentials) {
    throw new Error(`The file has more than ${maxCredentials} credentials, the limit of an incident: split it.`);
  }
}

/** @param {Finding[]} found */
function distinct(found) {
  /** @type {Map<string, Finding>} */
  const first = new Map();
  for (const f of found) {
    const id = f.certificate?.der ?? f.key ?? f.token ?? `${f.kind} ${f.line}`;
    if (!first.has(id) || (f.isClient && !first.get(id)?.isClient)) first.set(id, f);
  }
  return [...first.values()];
}

/**
 * @param {Finding[]} found
 * @param {import("./claims.js").SigningKey[]} tokenKeys
 */
async function publicParts(found, tokenKeys) {
  const halves = await Promise.all(found.map(({ key }) => (key ? publicHalf(key) : "")));
  const certificates = found.flatMap((f) => f.certificate ?? []);
  const [keyed, listed] = [new Set(halves), new Set(certificates.map((c) => c.publicKey))];
  /** @type {Certificate[]} */
  const intermediates = [];
  for (const c of certificates) if (c.isCA && !(await isRoot(c))) intermediates.push(c);

  /** @type {LeakedCredential[]} */
  const parts = [];
  for (const [i, { kind, line, certificate, isClient, token }] of found.entries()) {
    const part = { source: line ? `line ${line}` : "", kind };
    if (certificate) {
      // A CA without its key is a mere trust anchor.
      if (certificate.isCA && !isClient && !keyed.has(certificate.publicKey)) continue;
      const [own, ...above] = chain(certificate, intermediates).map(({ der }) => ({ der: btoa(der) }));
      parts.push({ ...part, certificate: own, intermediates: above });
    } else if (halves[i]) {
      if (!listed.has(halves[i])) parts.push({ ...part, keyId: await keyID(halves[i]) });
      listed.add(halves[i]);
    } else {
      const claims = token && (await claimsOf(token, tokenKeys));
      parts.push(claims ? { ...part, token: claims } : part);
    }
    checkCount(parts);
  }
  return parts;
}

/**
 * Returns a certificate, and the CAs above it by name. The server checks their signatures.
 * @param {Certificate} certificate
 * @param {Certificate[]} intermediates
 */
function chain(certificate, intermediates) {
  const path = new Set([certificate]);
  for (const below of path) {
    for (const ca of intermediates) if (ca.subject === below.issuer && path.size <= maxIntermediates) path.add(ca);
  }
  return [...path];
}
