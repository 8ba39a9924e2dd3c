// This file holds PEM's markers to account: base64.js reads what is between them, and none may go unanswered.

import { Kind } from "./finding.js";

/** @typedef {import("./finding.js").Finding} Finding */

const marker = /-----(BEGIN|END) ([A-Z\d ]{1,64})-----/g;

/**
 * Puts NULs in the place of each marker, whose dashes and letters would pass for base64.
 * @param {string} text
 */
export const blankMarkers = (text) => text.replace(marker, (found) => "\0".repeat(found.length));

/**
 * Reports each certificate or key that a marker, or the words of openssl -text, tell of but that was not found.
 * @param {string} text
 * @param {Finding[]} bodies what the base64 of DER in text holds, in its order
 * @returns {Generator<Finding>}
 */
export function* missingBodies(text, bodies) {
  const kindOf = (/** @type {Finding} */ { kind }) => (kind === Kind.certificate ? Kind.unreadable : kind);
  let next = 0;
  /** @type {Finding | undefined} */
  let begun;
  for (const { 1: edge, 2: label, index: at } of [...text.matchAll(marker), { 1: "", 2: "", index: Infinity }]) {
    const between = new Set();
    while (next < bodies.length && (bodies[next].at ?? 0) < at) between.add(kindOf(bodies[next++]));
    const kind = label.endsWith("CERTIFICATE") ? Kind.unreadable : label.endsWith("PRIVATE KEY") ? Kind.privateKey : "";
    if (begun && !between.has(begun.kind)) yield begun;
    if (kind && edge === "END" && begun?.kind !== kind && !between.has(kind)) yield { kind, at };
    begun = kind && edge === "BEGIN" ? { kind, at } : undefined;
  }
  const descriptions = [
    { kind: Kind.privateKey, at: text.indexOf("Private-Key: (") },
    { kind: Kind.unreadable, at: text.includes("Not After :") ? text.indexOf("Serial Number:") : -1 },
  ];
  yield* descriptions.filter(({ kind, at }) => at >= 0 && !bodies.some((body) => kindOf(body) === kind));
}
