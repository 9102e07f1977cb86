// What needs a look, the worst first.
import { link } from "./address.js";
import { byId, make, numeral, paged } from "./dom.js";

/** @import { Group, View } from "./data.js" */

// Any other kind is worse than these, since it means that something does not run.
const MILD = ["split", "far", "stranded", "warning"];

/** @param {string} kind @param {string} text */
export const drawKind = (kind, text) => make("b", MILD.includes(kind) ? "kind mild" : "kind", text);

/** Backticks in a remedy enclose a command. @param {{remedy: string}} finding */
export const drawRemedy = ({ remedy }) => remedy && make("p", "remedy",
  make("b", "", "Remedy: "),
  ...remedy.split("`").map((text, index) => (index % 2 ? make("code", "", text) : text)));

/** @param {View} view */
export function drawFindings({ name: way, groups, findings }) {
  /** @param {[string, string]} subject */
  const drawSubject = ([pod, node]) => make("li", "",
    pod && link({ way, pod }, pod),
    pod && node && make("span", "quiet", " on "),
    node && link({ way, node }, node));

  /** @param {Group} group */
  const drawGroup = ({ kind, reason, remedy, subjects }) => make("li", "finding",
    drawKind(kind, `${numeral(subjects.length)} ${kind}`),
    make("div", "", make("p", "reason", reason), drawRemedy({ remedy })),
    paged(subjects, 2, drawSubject));

  groups.sort((one, other) =>
    MILD.indexOf(one.kind) - MILD.indexOf(other.kind) || other.subjects.length - one.subjects.length);
  byId("finding-count").textContent = `${numeral(findings.length)}${groups.length > 1 ? ", the worst first" : ""}`;
  byId("findings").replaceChildren(
    groups.length ? paged(groups, 5, drawGroup) : make("p", "quiet", "Nothing needs a look."));
}
