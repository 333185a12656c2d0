// A stack, as a table.
import {element} from "./dom.js";

/** @typedef {ReturnType<import("./model.js").Model["frameAt"]>} Frame */

/** @param {Frame[]} frames */
export function usersFrame(frames) {
  return frames.find(frame => frame.scope === "app" && !frame.isAllocator);
}

/** @param {Frame} frame */
export function frameText({name, place}) { return place ? `${name} (${place})` : name; }

/**
 * The place stays whole, however long the name is.
 * @param {Frame | undefined} frame
 */
export function frameLabel(frame) {
  if (!frame) return "";
  return element("span", {class: "frame-label", title: frameText(frame)},
                 element("span", {class: "name"}, frame.name),
                 frame.place !== "" && element("span", {class: "place"}, ` (${frame.place})`));
}

/** @param {string} title @param {Frame[]} frames */
export function stackTable(title, frames) {
  const users = usersFrame(frames);
  return element(
    "div", {}, element("h4", {}, title),
    element("div", {class: "stack"},
            ...frames.map(
              frame => element(
                "div", {class: frame === users ? "user" : frame.scope === "" && "plumbing"},
                element("span", {}, frame.name), element("span", {}, frame.place || frame.module),
                element("span", {}, frame.scope)))));
}
