// What needs a look, the worst first.
import { link } from "./address.js";
import { byId, make, numeral, paged } from "./dom.js";

/** @import { Finding, View } from "./data.js" */

// Any other kind is worse than these, since it means that something does not run.
const MILD = ["split", "far", "stranded", "warning"];

/** @param {string} kind @param {string} text */
export const drawKind = (kind, text) => make("b", MILD.includes(kind) ? "kind mild" : "kind", text);

/** Backticks in a remedy enclose a command. @param {Finding} finding */
export const drawRemedy = ({ remedy }) => remedy && make("p", "remedy",
  make("b", "", "Remedy: "),
  ...remedy.split("`").map((text, index) => (index % 2 ? make("code", "", text) : text)));

/** @param {View} view */
export function drawFindings({ name: way, findings }) {
  /** @param {Finding} finding */
  const drawSubject = ({ pod, node }) => make("li", "",
    pod && link({ way, pod }, pod),
    pod && node && make("span", "quiet", " on "),
    node && link({ way, node }, node));

  /** @param {Finding[]} alike */
  const drawGroup = (alike) => make("li", "finding",
    drawKind(alike[0].kind, `${numeral(alike.length)} ${alike[0].kind}`),
    make("div", "", make("p", "reason", alike[0].reason), drawRemedy(alike[0])),
    paged(alike, 2, drawSubject));

  const groups = [...Map.groupBy(findings, ({ kind, reason, remedy }) => kind + reason + remedy).values()]
    .sort((one, other) => MILD.indexOf(one[0].kind) - MILD.indexOf(other[0].kind) || other.length - one.length);
  byId("finding-count").textContent = `${numeral(findings.length)}${groups.length > 1 ? ", the worst first" : ""}`;
  byId("findings").replaceChildren(
    groups.length ? paged(groups, 5, drawGroup) : make("p", "quiet", "Nothing needs a look."));
}
