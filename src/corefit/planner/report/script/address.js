// All that the reader has chosen is in the address, so it can be copied, and Back undoes a choice.
import { views } from "./data.js";
import { make } from "./dom.js";

/** @typedef {{way?: string, by?: string, node?: string, pod?: string}} Choice */

/** @returns {Choice} */
export const chosen = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

export const chosenView = () => {
  const { way } = chosen();
  return views.find(({ name }) => name === way) ?? views[0];
};

/** @param {Choice} choice */
export const addressOf = (choice) =>
  `#${new URLSearchParams(Object.entries(choice).filter(([, value]) => value))}`.replaceAll("%2F", "/");

/**
 * A link to a node or a pod. It keeps the way and the measure, unless it names another way.
 * @param {Choice} subject @param {import("./dom.js").Child[]} children
 */
export function link(subject, ...children) {
  const { way, by } = chosen();
  return Object.assign(make("a", "", ...children), { href: addressOf({ way, by, ...subject }) });
}
