// Describes elements, and changes the document to match. Only what differs is touched, so focus, selected text and
// scroll positions outlast a redraw. Text becomes text nodes only; the page's policy forbids all parsing of markup.

const SVG_TAGS = ["svg", "path"];
const descriptions = new WeakMap(); // for each node, what it was last drawn from

// Describe an element. `attributes` may be just a class. Its `key` tells the element from its siblings, and an
// attribute such as `onclick` is a handler. Children are descriptions, text or lists of those; a falsy one is left out.
export function element(tag, attributes, ...children) {
  const { key, ...rest } = typeof attributes === "string" ? { class: attributes || null } : attributes;
  return { tag, key: key ?? `${tag}.${rest.class?.split(" ")[0]}`, attributes: rest, children };
}

export const classes = (...names) => names.filter(Boolean).join(" ");

// Make these the children of `parent`.
export function draw(parent, ...children) {
  const wanted = byKey(children);
  const present = new Map();
  for (const node of [...parent.childNodes]) {
    const key = descriptions.get(node)?.uniqueKey;
    if (wanted.has(key)) present.set(key, node);
    else node.remove();
  }
  let next = parent.firstChild;
  for (const [uniqueKey, description] of wanted) {
    const node = present.get(uniqueKey) ?? create(description);
    // Moving a node would take its focus and selection away, so the others are moved around it.
    if (node === next || (node.parentNode && isInUse(node))) next = node.nextSibling;
    else parent.insertBefore(node, next);
    if (description.tag) update(node, description);
    else updateText(node, description.text);
    descriptions.set(node, { uniqueKey, attributes: description.attributes });
  }
}

function byKey(children) {
  const [wanted, counts] = [new Map(), new Map()];
  for (const child of children.flat(Infinity).filter(Boolean)) {
    const description = child.tag ? child : { key: "text", text: `${child}` };
    const count = counts.get(description.key) ?? 0;
    counts.set(description.key, count + 1);
    wanted.set(`${count} ${description.tag} ${description.key}`, description);
  }
  return wanted;
}

function create({ tag }) {
  if (!tag) return document.createTextNode("");
  if (SVG_TAGS.includes(tag)) return document.createElementNS("http://www.w3.org/2000/svg", tag);
  return document.createElement(tag);
}

const isInUse = (node) => node.contains(document.activeElement) || getSelection().containsNode(node, true);

// Attributes are compared with the last description, so what a person has changed, such as `open`, stays.
function update(node, { attributes, children }) {
  const before = descriptions.get(node)?.attributes ?? {};
  for (const name of Object.keys({ ...before, ...attributes })) {
    const value = attributes[name] ?? null;
    if (value === (before[name] ?? null)) continue;
    if (name.startsWith("on")) node[name] = value;
    else if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  draw(node, children);
}

// Replace only the middle that differs, so that a selection keeps its ends while a number in it counts.
function updateText(node, text) {
  const old = node.data;
  if (old === text) return;
  const most = Math.min(old.length, text.length);
  let [start, end] = [0, 0];
  while (start < most && old[start] === text[start]) start++;
  while (start + end < most && old.at(-1 - end) === text.at(-1 - end)) end++;
  node.replaceData(start, old.length - start - end, text.slice(start, text.length - end));
}
