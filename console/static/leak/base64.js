// This file joins the lines of wrapped base64, whatever a log has put around them. It knows no format: the lines of a
// block have one width, and either follow the same few characters or decode to text.

import { archive, compressed } from "./archives.js";
import { decode } from "./bytes.js";
import { derStart } from "./der.js";

/**
 * @typedef {object} Run
 * @property {string} digits
 * @property {number} at
 * @property {number} end
 * @property {string} lead what precedes it on its line
 * @property {string} trail the character after it
 */

/**
 * @typedef {object} Block
 * @property {Run[]} lines
 * @property {"der" | "packed" | "text" | ""} holds what its first line decodes to
 * @property {boolean} open whether more lines may follow
 * @property {Block} [after] the block before it, which may be its first line
 */

// A line of wrapped base64 is within these widths, which tells it from a word or an unwrapped value.
const [minWidth, maxWidth] = [16, 256];
const maxGap = 32 << 10;
/** No credential is shorter. */
const minDigits = 40;

/** A run of digits after any prefix of grep -n, or the NULs that stand for a PEM marker. */
const runs = /(?:(?<=\.)[a-z]{1,8}-\d{1,9}-)?([\w+/-]+)|\0+/g;
/** The marks of a diff and of a comment are digits too. */
const mark = /^[-+/]{0,4}/;

/** @param {string} digits that may start anywhere in base64 */
const isText = (digits) => [0, 1, 2, 3].some((skip) => !/[^\t\n\r\x1b -~]/.test(decode(digits.slice(skip)).slice(1)));

/**
 * @param {string} digits
 * @returns {"der" | "packed" | ""}
 */
function opens(digits) {
  const head = decode(digits.slice(0, 32).replace(mark, ""));
  if (head.search(derStart) === 0) return "der";
  return compressed.test(head) || head.search(archive) === 0 ? "packed" : "";
}

/** @param {Block} block */
const last = (block) => block.lines[block.lines.length - 1];

/**
 * Reports whether only white space, or the mark of a continued line, comment or quotation, is between a run and at.
 * @param {string} text
 * @param {Run} run
 * @param {number} at
 */
const adjoins = (text, { end }, at) => end <= at && at - end <= maxWidth && !/[^\s\\#>]/.test(text.slice(end, at));

class Gatherer {
  /** @type {string} */ text;
  /** @type {Block[]} */ blocks = [];
  /** @type {Map<string, Block>} the latest block by width and lead, by width if it is text, and by lead */
  latest = new Map();
  /** @type {Block | undefined} the latest block that holds something known */
  known;

  /** @param {string} text */
  constructor(text) {
    this.text = text;
    let from = 0;
    for (const { 0: all, 1: digits, index } of text.matchAll(runs)) {
      const end = index + all.length;
      if (!digits) {
        this.latest.clear();
        this.known = undefined;
      } else if (digits.length >= minWidth) {
        this.addLong(this.run(digits, from, index, end));
      } else {
        if (this.goesOn(this.known, index) || this.touches(this.blocks.at(-1), index)) {
          this.addLast(this.run(digits, from, index, end));
        }
        continue;
      }
      from = end;
    }
  }

  /**
   * @param {string} digits
   * @param {number} from where the previous long run ends
   * @param {number} start
   * @param {number} end
   * @returns {Run}
   */
  run(digits, from, start, end) {
    const before = this.text.slice(Math.max(from, start - 32), start);
    const onLine = before.slice(Math.max(before.lastIndexOf("\n"), before.lastIndexOf("\r")) + 1);
    // Timestamps and line numbers differ from line to line.
    const lead = onLine.replace(/ *[\d.]+/g, "0").slice(-8);
    return { digits, at: end - digits.length, end, lead, trail: this.text[end] ?? "\n" };
  }

  /**
   * @param {Block | undefined} block
   * @param {number} at
   * @returns {block is Block}
   */
  goesOn(block, at) {
    return !!block?.open && at - last(block).end < maxGap;
  }

  /**
   * @param {Block | undefined} block
   * @param {number} at
   */
  touches(block, at) {
    return !!block?.open && adjoins(this.text, last(block), at);
  }

  /** @param {Run} run */
  addLong(run) {
    const { digits, lead } = run;
    if (digits.length >= 32 && !/[^\da-fA-F]/.test(digits)) return; // a SHA-256 id is as wide as a line of PEM
    const block = this.blockOf(run);
    if (!block) return;
    if (block.lines.at(-1)?.digits !== digits) block.lines.push(run); // or else it was logged twice
    block.open &&= run.trail !== "=";
    this.latest.set(`${digits.length} ${lead}`, block);
    if (block.holds === "text") this.latest.set(`${digits.length}`, block);
    if (block.holds || block.after) this.latest.set(`lead ${lead}`, block);
    if (block.holds || (block.after && block.lines.length > 1)) this.known = block;
  }

  /**
   * Returns the block of which a run is a full line, which may be a new one, or nothing if the run has ended a block.
   * @param {Run} run
   * @returns {Block | undefined}
   */
  blockOf(run) {
    const { digits, lead, at } = run;
    const [starts, wraps, previous] = [opens(digits), digits.length <= maxWidth, this.blocks.at(-1)];
    // A line that directly follows text goes on with that text, and not with an earlier block of its width.
    const followsText = previous?.holds === "text" && adjoins(this.text, last(previous), at);
    const awaiting = (/** @type {string} */ key) => {
      const block = this.latest.get(key);
      if (!this.goesOn(block, at)) return undefined;
      return !followsText || block === previous || last(block).digits === digits ? block : undefined;
    };
    const alike = awaiting(`${digits.length} ${lead}`);
    // Within a block, two bytes may look like zlib by chance.
    if (alike && (!starts || (starts === "packed" && alike.holds) || last(alike).digits === digits)) return alike;

    const holds = starts || (isText(digits.slice(0, maxWidth)) ? "text" : "");
    const isSecond =
      previous?.lines.length === 1 &&
      this.touches(previous, at) &&
      (!!previous.holds || !holds || isText(last(previous).digits.slice(-minWidth)));
    if (wraps && starts !== "der" && !isSecond && this.addLast(run)) return undefined;
    const asWide = holds === "text" ? awaiting(`${digits.length}`) : undefined;
    if (asWide) return asWide;
    const before = isSecond ? previous : this.known;
    const after = wraps && !starts && this.goesOn(before, at) ? before : undefined;
    this.blocks.push({ lines: [], holds, open: wraps, after });
    return this.blocks.at(-1);
  }

  /**
   * Ends a block with a shorter line, if the run can be one.
   * @param {Run} run
   */
  addLast(run) {
    const block = [this.blocks.at(-1), this.latest.get(`lead ${run.lead}`), this.known].find(
      (each) => this.goesOn(each, run.at) && this.endsWith(each, run),
    );
    if (block) {
      block.lines.push(run);
      block.open = false;
    }
    return !!block;
  }

  /**
   * @param {Block} block
   * @param {Run} run
   */
  endsWith(block, run) {
    const line = last(block);
    if (run.digits.length >= line.digits.length) return false;
    const padded = run.trail === "=" && !/\w/.test(this.text[run.end + 1] ?? "");
    const wraps = block.lines.length > 1 || block.holds !== "text" || !!block.after;
    const framed = wraps && (padded || run.trail === line.trail);
    // Elsewhere than where the lines start, a word may be the prefix of the next line.
    const ends = run.lead === line.lead ? /[\s\0\\"'`,;)<]/ : /[\n\r\0"']/;
    const fits =
      (this.touches(block, run.at) && (padded || ends.test(run.trail))) ||
      (framed && run.lead === line.lead && !!(block.holds || block.after));
    if (block.holds !== "text") return fits;
    const similar = framed && run.lead.at(-1) === line.lead.at(-1) && (padded || run.digits.length % 4 === 0);
    if (!fits && !similar) return false;
    const digits = run.digits.slice(sharedMark([line, run]));
    return (fits && padded) || isText(line.digits.slice(-minWidth) + digits);
  }
}

/**
 * Returns the length of the mark with which all lines start.
 * @param {Run[]} lines
 */
function sharedMark(lines) {
  let [shared] = (lines.length > 1 && lines[0].digits.match(mark)) || [""];
  while (!lines.every(({ digits }) => digits.startsWith(shared))) shared = shared.slice(0, -1);
  return shared.length;
}

/** @param {Run[]} lines */
function join(lines) {
  const skip = sharedMark(lines);
  return lines.map(({ digits }) => digits.slice(skip)).join("");
}

/** @typedef {{at: number, digits: string, isDER: boolean}} Value */

/**
 * Returns each value in base64, in the order of the text.
 * @param {string} text in which NULs stand for each PEM marker
 * @returns {Value[]}
 */
export function base64Values(text) {
  const { blocks } = new Gatherer(text);
  /** @type {Map<Block | Run, Value>} */
  const values = new Map();
  for (const [i, block] of blocks.entries()) {
    const { lines, holds } = block;
    const [first, second] = lines;
    // Two unrelated values may have one length.
    const isPair = lines.length === 2 && first.digits.length === second.digits.length;
    const before = continued(text, block, blocks[i - 1], isPair);
    const value = before && values.get(before);
    if (before && value) {
      value.digits += join(lines);
      values.delete(before);
      values.set(block, value);
    } else if (holds === "text" && isPair && /\w/.test(text.slice(first.end, second.at))) {
      for (const line of lines) values.set(line, { at: line.at, digits: line.digits, isDER: false });
    } else {
      values.set(block, { at: first.at, digits: join(lines), isDER: holds === "der" });
    }
  }
  return [...values.values()].filter((v) => v.isDER || v.digits.length >= minDigits).sort((a, b) => a.at - b.at);
}

/**
 * Returns the block whose value this one goes on with, if any.
 * @param {string} text
 * @param {Block} block
 * @param {Block | undefined} previous
 * @param {boolean} isPair
 */
function continued(text, { lines, holds, after }, previous, isPair) {
  const follows = (/** @type {Block} */ other) => adjoins(text, last(other), lines[0].at);
  // The first line is short where a name precedes it.
  if (after?.open && after.lines.length === 1 && ((lines.length > 1 && !isPair) || follows(after))) return after;
  // Lines that were wrapped twice have many widths.
  const isUneven = holds === "text" && previous?.holds === "text" && last(previous).digits.length <= maxWidth;
  return isUneven && follows(previous) ? previous : undefined;
}

/**
 * Returns the offset of the first diff in which wrapped base64 has changed, or -1. Its two versions share lines, so
 * neither can be joined.
 * @param {string} text
 */
export function findChangedBase64(text) {
  const line = String.raw` ?([A-Za-z\d+/]{16,256})=?=?$`;
  const changes = new RegExp(String.raw`(?:^| )-${line}[\n\r](?:.{0,128} )?\+${line}`, "gm");
  for (const { 1: removed, 2: added, index } of text.matchAll(changes)) {
    if ([/[a-z]/, /[A-Z]/, /\d/].every((sort) => sort.test(removed + added))) return index;
  }
  return -1;
}
