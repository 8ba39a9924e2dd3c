// This file searches a file, and each thing that is encoded in it, and so on.

import { archive, compressed, inflate } from "./archives.js";
import { base64Values, findChangedBase64 } from "./base64.js";
import { decode } from "./bytes.js";
import { derStart, isKeystore, readDER } from "./der.js";
import { readFields } from "./fields.js";
import { Kind } from "./finding.js";
import { findDump, numberLists } from "./numbers.js";
import { blankMarkers, missingBodies } from "./pem.js";
import { asText, unescape, unescapeBytes, unquoteMail } from "./text.js";
import { readTokens } from "./tokens.js";

/** @typedef {import("./bytes.js").Binary} Binary */
/** @typedef {import("./finding.js").Finding} Finding */

/** Random bytes, such as an id's or those of base64 that is decoded from a wrong digit, match none of these. */
const signs = [/[\t\n\r -~]{16}|(?:[\t\n\r -~]\0){12}|token|password/, derStart, compressed, archive];

/** @param {Binary} data */
const meaningful = (data) => signs.some((sign) => sign.test(data)) || isKeystore(data);

export class Search {
  /** @param {number} budget the bytes of all layers together, which keeps the time linear */
  constructor(budget) {
    this.budget = budget;
  }

  /**
   * @param {Binary} data
   * @returns {Promise<Finding[]>}
   */
  async read(data) {
    const layerCost = 256; // so that an archive which holds itself comes to an end
    this.budget -= Math.max(data.length, layerCost);
    if (this.budget < 0) return [{ kind: Kind.archive }];
    if (isKeystore(data)) return [{ kind: Kind.keystore }];
    if (compressed.test(data)) return this.readCompressed(data);
    if (archive.test(data)) return [{ kind: Kind.archive }, ...(await this.readPlain(data))];
    return this.readPlain(data);
  }

  /** @param {Binary} data */
  async readCompressed(data) {
    const { content, whole } = await inflate(data, this.budget / 2);
    const found = await this.read(content);
    // The two bytes of zlib may start an id by chance.
    const isID = data[0] === "x" && data.length <= 64;
    return whole || isID ? found : [...found, { kind: Kind.archive }];
  }

  /** @param {Binary} data */
  async readPlain(data) {
    const text = asText(data);
    const escaped = /\\x82|%82/.test(text) ? readDER(unescapeBytes(text)) : []; // the second byte of DER
    return readDER(data).concat(escaped, await this.readText(unescape(unquoteMail(text))));
  }

  /** @param {string} text */
  async readText(text) {
    const blanked = blankMarkers(text.replaceAll("\0", " "));
    const [found, bodies] = [readTokens(text), /** @type {Finding[]} */ ([])];
    for (const { at, digits, isDER } of base64Values(blanked)) {
      // Other digits may precede the value with no gap, such as a path's.
      for (const data of [0, 1, 2, 3].map((skip) => decode(digits.slice(skip))).filter(meaningful)) {
        for (const finding of await this.read(data)) {
          found.push(Object.assign(finding, { at }));
          if (isDER) bodies.push(finding);
        }
      }
    }
    for (const { at, data } of numberLists(text)) {
      if (meaningful(data)) for (const finding of await this.read(data)) found.push(Object.assign(finding, { at }));
    }
    const unread = [findDump(text), findChangedBase64(text)].filter((at) => at >= 0);
    return numbered(text, [
      ...found,
      ...missingBodies(text, bodies),
      ...readFields(blanked, found),
      ...unread.map((at) => ({ kind: Kind.archive, at })),
    ]);
  }
}

/**
 * Sorts findings, and gives each its line.
 * @param {string} text
 * @param {Finding[]} found
 */
function numbered(text, found) {
  let [line, end] = [1, text.indexOf("\n")];
  for (const finding of found.sort((a, b) => (a.at ?? 0) - (b.at ?? 0))) {
    for (; end >= 0 && end < (finding.at ?? 0); end = text.indexOf("\n", end + 1)) line++;
    finding.line = line;
  }
  return found;
}
