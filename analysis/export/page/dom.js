// Small parts of the page. Text from the model is only ever set as text.

/**
 * @param {string} tag
 * @param {Record<string, any>} attributes Functions are handlers; false and null leave one out.
 * @param {...(Node | string | false)} children
 */
export function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function")
      made.addEventListener(name, value);
    else if (value !== false && value !== null)
      made.setAttribute(name, value);
  }
  for (const child of children)
    if (child !== false) made.append(child);
  return made;
}

/** @param {string} id */
export function byId(id) { return /** @type {HTMLElement} */ (document.getElementById(id)); }

/**
 * Replaces an element's content, and hides it if there is none. The focus stays on whatever has the
 * same data-key.
 * @param {string} id @param {(Node | false)[]} children
 */
export function fill(id, children) {
  const parent = byId(id);
  const focused = document.activeElement;
  const key = focused && parent.contains(focused) ? focused.getAttribute("data-key") : null;
  parent.replaceChildren(.../** @type {Node[]} */ (children.filter(Boolean)));
  parent.hidden = !parent.firstChild;
  const again = key && parent.querySelector(`[data-key="${CSS.escape(key)}"]`);
  if (again instanceof HTMLElement) again.focus({preventScroll: true});
}

/** @param {string} text @param {() => void} click @param {Record<string, any>} attributes */
export function button(text, click, attributes = {}) {
  return element("button", {type: "button", "data-key": text, click, ...attributes}, text);
}

// All are light, so that dark text can be read on them in either theme.
const colours = new Map([
  ["app", "#86b6f0"],
  ["system", "#b4b8be"],
  ["unknown", "#d8cfc0"],
  ["others", "#8f9c95"],
  ["", "#d9dadd"],
]);
export const palette = [
  "#f2a65a",
  "#6cc49a",
  "#c3a6e8",
  "#f08fa0",
  "#e8d95e",
  "#62d6e6",
  "#c49a72",
  "#b3dd7a",
  "#ee9be6",
  "#ffd0b0",
  "#b9ecd9",
  "#9a9af5",
];
const spareColours = [...palette];

/**
 * A name keeps the colour that it first got.
 * @param {string} name
 */
export function colourOf(name) {
  const number = colours.size;
  if (!colours.has(name)) {
    colours.set(name,
                spareColours.shift() ||
                  d3.hcl(number * 137.5, 30 + number % 2 * 25, 70 + number % 3 * 8).hex());
  }
  return /** @type {string} */ (colours.get(name));
}

/** @param {string} colour */
export function swatch(colour) {
  return element("span", {class: "swatch", style: `background: ${colour}`});
}
