// Makes `node` like `wanted` in place, so that focus, selection and half-typed text survive.
export function morph(node, wanted) {
  if (node.isEqualNode(wanted)) return;
  if (node.nodeType !== Node.ELEMENT_NODE) {
    node.nodeValue = wanted.nodeValue;
    return;
  }
  if (node.hasAttribute("data-drawn")) return; // A script fills it, not the server.
  for (const name of node.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  const unmatched = [...node.childNodes];
  for (const child of [...wanted.childNodes]) {
    const alike = (other) => other.nodeName === child.nodeName && other.id === child.id;
    // Only what has an id is looked for further on.
    const place = (child.id ? unmatched : unmatched.slice(0, 1)).findIndex(alike);
    if (place < 0) {
      node.insertBefore(child, unmatched[0] ?? null);
    } else {
      unmatched.splice(0, place).forEach((passed) => passed.remove());
      morph(unmatched.shift(), child);
    }
  }
  unmatched.forEach((left) => left.remove());
}
