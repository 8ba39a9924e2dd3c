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
const mark = /^(?:[+-]|\/\/)/;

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

class Gatherer {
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
   * Reports whether only white space, or the mark of a continued line, comment or quotation, follows the block.
   * @param {Block | undefined} block
   * @param {number} at
   */
  touches(block, at) {
    if (!block?.open || at - last(block).end > maxWidth) return false;
    return !/[^\s\\#>]/.test(this.text.slice(last(block).end, at));
  }

  /** @param {Run} run */
  addLong(run) {
    const { digits, lead, at } = run;
    if (digits.length >= 32 && !/[^\da-fA-F]/.test(digits)) return; // a SHA-256 id is as wide as a line of PEM
    const [starts, wraps] = [opens(digits), digits.length <= maxWidth];
    const [alike, asWide] = [`${digits.length} ${lead}`, `${digits.length}`];
    let block = this.latest.get(alike);
    const repeats = this.goesOn(block, at) && last(block).digits === digits; // logged twice
    // Two bytes may look like zlib by chance.
    if (!repeats && (starts === "der" || !this.goesOn(block, at) || (starts && !block.holds))) {
      const holds = starts || (isText(digits.slice(0, maxWidth)) ? "text" : "");
      block = holds === "text" ? this.latest.get(asWide) : undefined;
      if (!this.goesOn(block, at)) {
        if (wraps && starts !== "der" && this.addLast(run)) return;
        const after = wraps && !starts && this.goesOn(this.known, at) ? this.known : undefined;
        this.blocks.push((block = { lines: [], holds, open: wraps, after }));
      }
    }
    if (!block.lines.length || last(block).digits !== digits) block.lines.push(run);
    block.open &&= run.trail !== "=";
    this.latest.set(alike, block);
    if (block.holds === "text") this.latest.set(asWide, block);
    if (block.holds || block.after) this.latest.set(`lead ${lead}`, (this.known = block));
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
    const framed = (block.lines.length > 1 || block.holds !== "text") && (padded || run.trail === line.trail);
    const fits =
      (this.touches(block, run.at) && (padded || /[\s\0\\"'`,;)<]/.test(run.trail))) ||
      (framed && run.lead === line.lead && !!(block.holds || block.after));
    if (block.holds !== "text") return fits;
    const similar = framed && run.lead.at(-1) === line.lead.at(-1) && (padded || run.digits.length % 4 === 0);
    if (!fits && !similar) return false;
    const digits = mark.test(line.digits) ? run.digits.replace(mark, "") : run.digits;
    return (fits && padded) || isText(line.digits.slice(-minWidth) + digits);
  }
}

/** @param {Run[]} lines */
function join(lines) {
  const [shared] = lines[0].digits.match(mark) ?? [""];
  const marked = lines.length > 1 && lines.every(({ digits }) => digits.startsWith(shared));
  return lines.map(({ digits }) => (marked ? digits.slice(shared.length) : digits)).join("");
}

/**
 * Returns each value in base64, in the order of the text.
 * @param {string} text in which NULs stand for each PEM marker
 * @returns {{at: number, digits: string, isDER: boolean}[]}
 */
export function base64Values(text) {
  const gatherer = new Gatherer(text);
  /** @type {Map<Block | Run, {at: number, digits: string, isDER: boolean}>} */
  const values = new Map();
  for (const block of gatherer.blocks) {
    const { lines, after, holds } = block;
    const [first, second] = lines;
    // The first line is short where a name precedes it.
    const head = after?.lines.length === 1 && after.open ? values.get(after) : undefined;
    if (head && (lines.length > 2 || gatherer.touches(after, first.at))) {
      head.digits += join(lines);
      values.delete(after);
      values.set(block, head);
    } else if (holds === "text" && lines.length === 2 && /\w/.test(text.slice(first.end, second.at))) {
      // Two unrelated values may have one length.
      for (const line of lines) values.set(line, { at: line.at, digits: line.digits, isDER: false });
    } else {
      values.set(block, { at: first.at, digits: join(lines), isDER: holds === "der" });
    }
  }
  return [...values.values()].filter(({ digits }) => digits.length >= minDigits).sort((a, b) => a.at - b.at);
}

/**
 * Returns the offset of the first diff in which wrapped base64 has changed, or -1. Its two versions share lines, so
 * neither can be joined.
 * @param {string} text
 */
export function findChangedBase64(text) {
  const changes = /(?<![^\n\r ])- ?([A-Za-z\d+/]{16,256})=?=?[\n\r][^\n\r+]{0,128}\+ ?([A-Za-z\d+/]{16,256})=?=?$/gm;
  for (const { 1: removed, 2: added, index } of text.matchAll(changes)) {
    if ([/[a-z]/, /[A-Z]/, /\d/].every((sort) => sort.test(removed + added))) return index;
  }
  return -1;
}
