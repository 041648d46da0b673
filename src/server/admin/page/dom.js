// Model names, descriptions and providers' messages are untrusted, so the page is built from text nodes and never
// from markup.

/** @typedef {Node | string | false | null} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {string} className @param {...Child} children
 */
export function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  fill(element, ...children);
  return element;
}

/** @param {Element} element @param {...Child} children */
export function fill(element, ...children) {
  element.replaceChildren(...children.filter((child) => child !== false && child !== null));
}

/** The key of each child that `update` has made. @type {WeakMap<Element, string>} */
const keys = new WeakMap();

/**
 * Gives `parent` these children, and builds only those whose key is new. The others stay where they are, and so keep
 * their scroll position, the selection and the focus.
 * @param {Element} parent @param {{key: string, build: () => Element}[]} children
 */
export function update(parent, children) {
  const wanted = new Set(children.map(({ key }) => key));
  const kept = new Map([...parent.children].map((child) => [keys.get(child) ?? "", child]));
  [...parent.children].filter((child) => !wanted.has(keys.get(child) ?? "")).forEach((child) => child.remove());
  let next = parent.firstElementChild;
  for (const { key, build } of children) {
    const child = kept.get(key) ?? build();
    keys.set(child, key);
    if (child === next) next = child.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}

/** @param {string} label @param {() => unknown} action */
export function button(label, action) {
  const element = make("button", "action", label);
  element.addEventListener("click", action);
  return element;
}

/** Shows someone else's text, in the direction of its own script. @param {string | null} text */
export function quotation(text) {
  return text !== null && Object.assign(make("pre", "", text), { dir: "auto" });
}

/** A screen reader announces every write to a status, also of the same text. @param {Node} node @param {string} text */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}
