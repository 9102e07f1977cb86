// One node or one pod, under each way. The way that was chosen comes first.
import { chosenView, link } from "./address.js";
import { locate, members, positions, views, wants } from "./data.js";
import { byId, counted, make, paged, printable } from "./dom.js";
import { drawKind, drawRemedy } from "./findings.js";
import { drawMachine } from "./machine.js";

/** @import { View } from "./data.js" */
/** @import { Child } from "./dom.js" */

/** @param {string} title @param {Child[]} preface @param {(view: View) => Child[][]} draw Gives a heading and a body. */
function drawOutcomes(title, preface, draw) {
  const first = chosenView();
  const outcomes = [first, ...views.filter((view) => view !== first)].map((view) => {
    const [heading, body] = draw(view);
    return make("div", view === first ? "outcome chosen" : "outcome",
      make("h3", "", view.name && make("b", "", `${view.name} `), ...heading), ...body);
  });
  byId("subject").textContent = printable(title);
  byId("outcomes").replaceChildren(...(preface.length ? [make("div", "", ...preface)] : []), ...outcomes);
}

/** @param {string} node */
export function drawNode(node) {
  drawOutcomes(`Node ${node}`, [], ({ name: way, tiles, findings }) => {
    const tile = tiles[positions.get(node) ?? -1];
    if (!tile) return [["There is no such node."], []];
    const stranded = members(tile.stranded).length;
    const rejected = findings.filter((each) => each.node === node && each.kind === "rejected");
    const facts = `${tile.load}% of CPU requested${stranded ? `, ${counted(stranded, "CPU")} stranded` : ""}`;
    return [[make("span", "quiet", facts)], [
      drawMachine(tile, way),
      rejected.length > 0 && paged(rejected, 3, ({ kind, pod }) =>
        make("li", "", drawKind(kind, "Rejected "), link({ way, pod }, pod))),
    ]];
  });
}

/** @param {string} pod */
export function drawPod(pod) {
  const own = wants.find(({ pods }) => pods.includes(pod));
  const preface = own ? [
    make("p", "", make("b", "", "Asks for "), own.resources),
    own.group && make("p", "", make("b", "", "Group "), own.group),
  ] : [];
  drawOutcomes(`Pod ${pod}`, preface, (view) => {
    const way = view.name;
    const findings = view.findings.filter((each) => each.pod === pod);
    const remarks = findings.flatMap((each) =>
      [make("p", "", drawKind(each.kind, `${each.kind} `), each.reason), drawRemedy(each)]);
    const place = locate(view, pod);
    if (!place) {
      const node = findings.find(({ kind }) => kind === "rejected")?.node;
      return [node ? ["Rejected by ", link({ way, node }, node)] : ["On no node"], remarks];
    }
    const { node, tile, holder } = place;
    const facts = [holder.cpus ? `CPUs ${holder.cpus}` : "shared CPUs", holder.devices];
    if (holder.certainty) facts.push(`certainty: ${holder.certainty}`);
    return [
      ["On ", link({ way, node }, node), " ", make("span", "quiet", facts.filter(Boolean).join(" · "))],
      [...remarks, drawMachine(tile, way, pod)],
    ];
  });
}
