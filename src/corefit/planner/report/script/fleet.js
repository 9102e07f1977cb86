// The nodes, ranked by a measure: all of them as a map, and the first as a list.
import { addressOf, chosen, link } from "./address.js";
import { members, nodes } from "./data.js";
import { byId, make, numeral, paged, printable } from "./dom.js";

/** @import { Tile, View } from "./data.js" */
/** @typedef {{label: string, unit?: string, of: (tile: Tile, rejected: number) => number}} Measure */

const LISTED = 10;
const MAP_AREA = 300 * 260;

/** @param {Tile} tile */
const splitPods = (tile) => tile.holders.filter(({ split }) => split).length;

/** @type {Map<string, Measure>} The first is the default. */
export const MEASURES = new Map([
  ["trouble", { label: "split or rejected pods", of: (tile, rejected) => splitPods(tile) + rejected }],
  ["split", { label: "split pods", of: splitPods }],
  ["rejected", { label: "rejected pods", of: (_, rejected) => rejected }],
  ["stranded", { label: "stranded CPUs", of: (tile) => members(tile.stranded).length }],
  ["load", { label: "CPU requested", unit: "%", of: (tile) => tile.load }],
]);

let current = "";

/** @param {View} view @param {Measure} measure @returns {string} The worst node. */
export function drawFleet(view, { label, unit = "", of }) {
  const rejections = Map.groupBy(view.findings.filter(({ kind }) => kind === "rejected"), ({ node }) => node);
  const ranked = view.tiles
    .map((tile, index) => ({ node: nodes[index], tile, amount: of(tile, rejections.get(nodes[index])?.length ?? 0) }))
    .sort((one, other) => other.amount - one.amount || other.tile.load - one.tile.load);
  const most = ranked[0]?.amount || 1;
  const { way, by } = chosen();

  /** @param {typeof ranked[0]} entry */
  const drawRow = ({ node, amount }) => {
    const bar = make("i");
    bar.style.width = `${100 * amount / most}%`;
    const row = link({ node }, make("span", "", node), bar, make("span", "amount", numeral(amount) + unit));
    row.dataset.node = node;
    if (node === current) row.ariaCurrent = "true";
    return make("li", "", row);
  };

  /** @param {typeof ranked[0]} entry @param {number} index */
  const drawCell = ({ node, amount }, index) => {
    const cell = make("a");
    cell.href = addressOf({ way, by, node });
    cell.title = `${printable(node)}: ${amount}${unit} ${label}`;
    cell.tabIndex = index ? -1 : 0;
    cell.dataset.node = node;
    cell.dataset.heat = String(Math.ceil(4 * amount / most));
    return cell;
  };

  // Cells shrink until the whole fleet is in view: a map that is cut off would mislead.
  const pitch = Math.min(26, Math.max(4, Math.floor(Math.sqrt(MAP_AREA / nodes.length))));
  const gap = pitch < 12 ? 1 : 2;
  byId("fleet").style.cssText = `--size: ${pitch - gap}px; --gap: ${gap}px; --heat: var(${unit ? "--good" : "--warn"})`;
  byId("fleet").hidden = nodes.length < 2;
  byId("fleet-count").textContent = numeral(nodes.length);
  byId("ranking").replaceChildren(paged(ranked, LISTED, drawRow));
  const map = Object.assign(byId("map"), { hidden: nodes.length <= LISTED, onkeydown: moveInMap });
  map.replaceChildren(...(map.hidden ? [] : ranked.map(drawCell)));
  return ranked[0]?.node ?? "";
}

/** @param {string} node */
export function markNode(node) {
  current = node;
  for (const each of byId("fleet").querySelectorAll("[aria-current]")) each.ariaCurrent = null;
  for (const each of byId("fleet").querySelectorAll(`[data-node="${CSS.escape(node)}"]`)) each.ariaCurrent = "true";
}

/** The map is one stop for Tab, and the arrow keys move within it. @param {KeyboardEvent} event */
function moveInMap(event) {
  const cells = [...byId("map").querySelectorAll("a")];
  const at = cells.findIndex((cell) => cell === event.target);
  const row = getComputedStyle(byId("map")).gridTemplateColumns.split(" ").length;
  const steps = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -row, ArrowDown: row, Home: -at, End: cells.length - 1 - at };
  const step = new Map(Object.entries(steps)).get(event.key);
  if (step === undefined || event.altKey || event.metaKey) return;
  event.preventDefault();
  const next = cells[at + step] ?? cells[at];
  cells[at].tabIndex = -1;
  next.tabIndex = 0;
  next.focus();
}
