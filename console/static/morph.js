// Changes a page in place, so that the focus, the selection and what was typed all stay.

/**
 * Makes a node equal to another, from which it may take children.
 * @param {Node} old
 * @param {Node} next
 */
export function morph(old, next) {
  if (old.isEqualNode(next)) return;
  if (!(old instanceof Element && next instanceof Element) || identity(old) !== identity(next)) {
    old.parentNode.replaceChild(next, old);
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!next.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const wanted = [...next.childNodes];
  const identities = new Set(wanted.map(identity));
  for (const child of [...old.childNodes]) {
    if (!identities.has(identity(child))) child.remove();
  }
  wanted.forEach((child, index) => {
    const present = old.childNodes[index];
    if (present && identity(present) === identity(child)) morph(present, child);
    else old.insertBefore(child, present ?? null);
  });
  while (old.childNodes.length > wanted.length) old.lastChild.remove();
}

/**
 * A link that leads elsewhere is another link, so that a button never changes its meaning under the focus.
 * @param {Node} node
 * @returns {string}
 */
function identity(node) {
  if (!(node instanceof Element)) return node.nodeName;
  return `${node.nodeName} ${node.getAttribute("data-key") ?? node.getAttribute("href") ?? ""}`;
}
