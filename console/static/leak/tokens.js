// This file finds tokens by their looks.

import { Kind } from "./finding.js";

/** @typedef {import("./finding.js").Finding} Finding */

const looseToken = new RegExp(
  [
    "eyJ(?:hbGciOi|0eXAiOi|raWQiOi)", // the start of a JWT that is wrapped or cut
    String.raw`(?:sha256~|k8s-aws-v1\.|ya29\.)[\w-]{40}`,
    String.raw`\bA[KS]IA[A-Z\d]{16}\b`,
    String.raw`(?:[Bb]earer |--token[= ]|TOKEN=)["']?[\w.~+:-]{16}`,
  ].join("|"),
  "g",
);

/**
 * Returns each whole JWT, and the place of whatever else is like a token.
 * @param {string} text
 */
export function readTokens(text) {
  const [minPart, minSignature] = [10, 86];
  /** @type {Finding[]} */
  const found = [];
  // One expression for a whole JWT would take quadratic time on "eyJeyJeyJ…".
  const rest = text.replace(/eyJ[\w.-]*/g, (word, /** @type {number} */ at) => {
    const parts = word.split(".");
    for (let i = 0; i + 2 < parts.length; at += parts[i++].length + 1) {
      const start = parts[i].indexOf("eyJ");
      if (start < 0 || parts[i].length - start < 3 + minPart || parts[i + 1].length < minPart) continue;
      const whole = parts[i + 2].length >= minSignature;
      const token = parts.slice(i, i + 3).join(".").slice(start);
      found.push({ kind: Kind.token, at: at + start, token: whole ? token : undefined });
      for (let j = i; j < i + (whole ? 3 : 2); j++) parts[j] = " ".repeat(parts[j].length);
    }
    return parts.join(".");
  });
  for (const { index } of rest.matchAll(looseToken)) found.push({ kind: Kind.token, at: index });
  return found;
}
