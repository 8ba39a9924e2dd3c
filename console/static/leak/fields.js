// This file finds a kubeconfig's fields by their names, in text that need not parse.

import { Kind } from "./finding.js";

/** @typedef {import("./finding.js").Finding} Finding */

const names = "client-certificate-data|client-certificate|tokenFile|token|password|exec|auth-provider";
const field = new RegExp(String.raw`(?<![\w./])(?<![^\n\r]-)(${names})(?:["']\s{0,64}|[ \t]{0,64}):[ \t]*`, "g");
/** What may stand between a field's name and its value: a block's indicator, a quote, a PEM marker. */
const opening = /(?:[|>][+-]?(?=\s))?\s*["']?[\0\s]*/y;
const empty = /^(?:[,{}]|""|''|["']?null["']?[ \t]*(?:$|[\n\r,}#]))/;
/** A value that is masked, or is a template's variable. */
const standIn = /^["']?(?:\*\*\*|\$\{|\{\{|<masked>)/;
const ownArguments = /^(?:(?!exec["']?:)[^])*?args["']?:[\s"'[-]*credential[\s"',-]+exec[\s"',-]+--/;

/** @type {Record<string, string>} */
const kinds = {
  token: Kind.token,
  tokenFile: Kind.token,
  password: Kind.password,
  // A browser cannot open the file that this names.
  "client-certificate": Kind.unreadable,
  "client-certificate-data": Kind.unreadable,
};

/**
 * Reports each field whose value is not a certificate or token that was found.
 * @param {string} text in which NULs stand for each PEM marker
 * @param {Finding[]} found
 * @returns {Generator<Finding>}
 */
export function* readFields(text, found) {
  const window = 512;
  const values = new Map(found.filter((f) => f.certificate || f.token).reverse().map((f) => [f.at, f]));
  // In a kubeconfig, any value counts.
  const isKubeconfig = /users["']?\s{0,64}:/.test(text);
  const mayBeOwn = text.includes("credential");
  for (const { 0: all, 1: name, index: at } of text.matchAll(field)) {
    const end = at + all.length;
    let value = text.slice(end, end + window);
    if (name === "exec" || name === "auth-provider") {
      const plugin = mayBeOwn && ownArguments.test(value) ? Kind.ownPlugin : Kind.execPlugin;
      if (/^(?:$|[\n\r{#&*!])/.test(value)) yield { kind: name === "exec" ? plugin : Kind.provider, at };
      continue;
    }
    if (/^(?:$|[\n\r#])/.test(value)) {
      value = value.match(isKubeconfig ? /^(?:#.*)?\s+(.*)/ : /^[\n\r][ \t]*(.*)/)?.[1] ?? "";
      if (!value || (isKubeconfig ? /:(?:\s|$)|["']:/ : /:/).test(value)) continue;
    }
    if (empty.test(value) || (!isKubeconfig && kinds[name] !== Kind.unreadable && standIn.test(value))) continue;
    opening.lastIndex = end;
    const read = values.get(end + (opening.exec(text)?.[0].length ?? 0));
    if (name === "client-certificate-data" && read?.certificate) read.isClient = true;
    else if (name !== "token" || !read?.token) yield { kind: kinds[name], at };
  }
}
