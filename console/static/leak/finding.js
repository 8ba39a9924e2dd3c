/** The kinds of credential, as the server names them. */
export const Kind = Object.freeze({
  certificate: "certificate",
  token: "token",
  execPlugin: "exec plugin",
  ownPlugin: "Purser credential plugin",
  provider: "auth provider",
  password: "password",
  privateKey: "private key",
  unreadable: "unreadable certificate",
  keystore: "PKCS #12 keystore",
  archive: "unread archive",
});

/**
 * Something in the file. It may hold a secret, so it never leaves this directory.
 * @typedef {object} Finding
 * @property {string} kind
 * @property {number} [at] its offset in the text that is being searched
 * @property {number} [line]
 * @property {import("./certificate.js").Certificate} [certificate]
 * @property {boolean} [isClient] a kubeconfig presents the certificate, so it counts even if it is a CA's
 * @property {import("./bytes.js").Binary} [key] a private key in DER
 * @property {string} [token] a whole JWT
 */
