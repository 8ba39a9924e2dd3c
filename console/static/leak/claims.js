// This file checks a token against the clusters' keys. The claims of any other token may be made up, or be secret.

import { decode, toBytes } from "./bytes.js";

/** @typedef {{clusters?: {cluster: string, jwks?: string}[], notes?: string[]}} ListTokenKeysResponse */
/** @typedef {{cluster: string, jwk: JsonWebKey & {kid?: string}}} SigningKey */

/**
 * @typedef {object} TokenClaims
 * @property {string[]} clusters
 * @property {string} [namespace]
 * @property {string} [serviceAccount]
 * @property {string} [serviceAccountUid]
 * @property {string} [jti]
 * @property {string} [expireTime]
 * @property {string} [secret]
 */

const algorithms = new Map([
  ["RS256", { name: "RSASSA-PKCS1-v1_5", hash: "SHA-256" }],
  ["ES256", { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" }],
  ["ES384", { name: "ECDSA", namedCurve: "P-384", hash: "SHA-384" }],
  ["ES512", { name: "ECDSA", namedCurve: "P-521", hash: "SHA-512" }],
]);

/** @param {string} base64 */
function parse(base64) {
  try {
    return JSON.parse(new TextDecoder().decode(toBytes(decode(base64.replaceAll("=", "")))));
  } catch {
    return null;
  }
}

/**
 * A set that cannot be read has no keys.
 * @param {ListTokenKeysResponse} response
 * @returns {SigningKey[]}
 */
export function signingKeys(response) {
  return (response.clusters ?? []).flatMap(({ cluster, jwks }) => {
    const keys = parse(jwks ?? "")?.keys;
    return Array.isArray(keys) ? keys.filter(Boolean).map((jwk) => ({ cluster, jwk })) : [];
  });
}

/**
 * @param {string[]} parts of a JWT
 * @param {SigningKey[]} keys
 * @returns {Promise<string[]>} the clusters whose keys have signed it
 */
async function signers([header, payload, signature], keys) {
  const { alg, kid } = parse(header) ?? {};
  const algorithm = algorithms.get(alg);
  if (!algorithm) return [];
  const [signed, proof] = [toBytes(`${header}.${payload}`), toBytes(decode(signature))];
  const clusters = new Set();
  // An old token has no key id.
  for (const { cluster, jwk } of keys.filter(({ jwk }) => !kid || kid === jwk.kid)) {
    const { kty, crv, x, y, n, e } = jwk;
    const valid = await crypto.subtle
      .importKey("jwk", { kty, crv, x, y, n, e }, algorithm, false, ["verify"])
      .then((key) => crypto.subtle.verify(algorithm, key, proof, signed))
      .catch(() => false); // the key is of another algorithm
    if (valid) clusters.add(cluster);
  }
  return [...clusters];
}

/**
 * Returns what a service account token says, if a cluster has signed it.
 * @param {string} token
 * @param {SigningKey[]} keys
 * @returns {Promise<TokenClaims | undefined>}
 */
export async function claimsOf(token, keys) {
  const parts = token.split(".");
  const clusters = await signers(parts, keys);
  const said = clusters.length ? parse(parts[1]) : null;
  if (!said) return undefined;
  const legacy = (/** @type {string} */ name) => said[`kubernetes.io/serviceaccount/${name}`];
  if (legacy("secret.name")) {
    return {
      clusters,
      namespace: legacy("namespace"),
      serviceAccount: legacy("service-account.name"),
      serviceAccountUid: legacy("service-account.uid"),
      secret: legacy("secret.name"),
    };
  }
  const { namespace, serviceaccount: account } = said["kubernetes.io"] ?? {};
  const expireTime = typeof said.exp === "number" && new Date(Math.floor(said.exp) * 1000).toJSON();
  if (!account?.name || !expireTime) return undefined;
  return {
    clusters,
    namespace,
    serviceAccount: account.name,
    serviceAccountUid: account.uid,
    jti: said.jti,
    expireTime,
  };
}
