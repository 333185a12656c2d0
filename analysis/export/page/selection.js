// What is chosen. It lives in the address alone, so that reload, Back and a sent link work.

/** @type {Choice} */
export const nothingChosen = {
  process: "",
  heap: "",
  scope: "",
  measure: "",
  at: "",
  from: "",
  search: "",
  zoom: "",
  hidden: "",
};

let openingChoice = nothingChosen;

/** @param {Partial<Choice>} first Holds for what the address does not name. */
export function openWith(first) { openingChoice = {...nothingChosen, ...first}; }

/** @returns {Choice} */
export function currentChoice() {
  return {...openingChoice, ...Object.fromEntries(new URLSearchParams(location.hash.slice(1)))};
}

/** @param {Partial<Choice>} changes @param {boolean} amends Whether Back skips the last choice. */
export function choose(changes, amends = false) {
  const named =
    Object.entries({...currentChoice(), ...changes})
      .filter(([name, value]) => value !== openingChoice[/** @type {keyof Choice} */ (name)]);
  history[amends ? "replaceState" : "pushState"](null, "", `#${new URLSearchParams(named)}`);
  dispatchEvent(new HashChangeEvent("hashchange"));
}

/**
 * Whether all of these are chosen.
 * @param {Choice} choice @param {Partial<Choice>} parts
 */
export function isChosen(choice, parts) {
  return Object.entries(parts).every(([name, value]) =>
                                       choice[/** @type {keyof Choice} */ (name)] === value);
}

/**
 * Chooses these, or if they are chosen gives them up.
 * @param {Choice} choice @param {Partial<Choice>} parts
 */
export function toggle(choice, parts) {
  choose(isChosen(choice, parts) ? Object.fromEntries(Object.keys(parts).map(name => [name, ""]))
                                 : parts);
}
