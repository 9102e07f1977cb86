// Finds pods and nodes by name, and pods by what was said of them.
import { link } from "./address.js";
import { nodes, podNames, views } from "./data.js";
import { byId, counted, make, paged } from "./dom.js";

/** @typedef {{name: string, what: string, subject: import("./address.js").Choice}} Hit */

/** Whole names come first, and then the shortest. @param {string} query @returns {Hit[]} */
function hitsFor(query) {
  /** @param {string} text */
  const has = (text) => text.toLowerCase().includes(query);
  /** @param {Hit} hit */
  const inexact = ({ name }) => Number(!`/${name.toLowerCase()}`.endsWith(`/${query}`));
  const named = [
    ...nodes.filter(has).map((node) => ({ name: node, what: "node", subject: { node } })),
    ...podNames().filter(has).map((pod) => ({ name: pod, what: "pod", subject: { pod } })),
  ].sort((one, other) => inexact(one) - inexact(other) || one.name.length - other.name.length);
  const said = views.flatMap(({ name: way, findings }) => findings
    .filter(({ kind, pod, reason }) => !has(pod) && (has(kind) || has(reason)))
    .map(({ kind, pod, node }) => ({
      name: pod || node,
      what: way ? `${kind} (${way})` : kind,
      subject: pod ? { way, pod } : { way, node },
    })));
  return [...named, ...said];
}

export function startSearch() {
  const input = /** @type {HTMLInputElement} */ (byId("search"));
  const [finder, results] = [byId("finder"), byId("results")];

  input.oninput = input.onfocus = () => {
    const query = input.value.trim().toLowerCase();
    const hits = query ? hitsFor(query) : [];
    results.hidden = !query;
    byId("found").textContent = hits.length ? counted(hits.length, "result") : "Nothing matches.";
    byId("hits").replaceChildren(paged(hits, 8, ({ name, what, subject }) =>
      make("li", "", link(subject, make("span", "", name), make("span", "quiet", what)))));
  };

  finder.onkeydown = (event) => {
    /** @type {HTMLElement[]} */
    const stops = [input, ...results.querySelectorAll("a"), ...results.querySelectorAll("button")];
    const at = stops.findIndex((stop) => stop === event.target);
    if (event.key === "ArrowDown") stops[at + 1]?.focus();
    else if (event.key === "ArrowUp") stops[at - 1]?.focus();
    else if (event.key === "Enter" && at === 0) results.querySelector("a")?.click();
    else if (event.key === "Escape") {
      input.focus();
      results.hidden = true;
    } else return;
    event.preventDefault();
  };

  for (const type of ["focusin", "pointerdown"]) {
    addEventListener(type, ({ target }) => {
      if (target instanceof Node && !finder.contains(target)) results.hidden = true;
    });
  }
}
