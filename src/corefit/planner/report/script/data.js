// The answer, as render.py wrote it. page.py says what each field means.
import { byId } from "./dom.js";

/**
 * @typedef {{name: string, cpus?: string, split?: boolean, devices?: string, certainty?: string}} Holder
 * @typedef {{resource: string, id: string, numa: number | null, holder: string, healthy: boolean}} Slot
 * @typedef {{machine: number, load: number, holders: Holder[], reserved: string, stranded: string, slots: Slot[]}} Tile
 * @typedef {{kind: string, pod: string, node: string, reason: string, remedy: string}} Finding
 * @typedef {{kind: string, reason: string, remedy: string, subjects: [pod: string, node: string][]}} Group
 * @typedef {{name: string, groups: Group[], findings: Finding[], tiles: Tile[]}} View Its tiles are in the order of `nodes`.
 * @typedef {{resources: string, group: string, pods: string[]}} Wants
 * @typedef {{labels: string[], boxes?: Box[], cores?: number[][]}} Box
 */

/** @type {{nodes: string[], views: View[], wants: Wants[], machines: (Box[] | null)[]}} */
export const { nodes, views, wants, machines } = JSON.parse(byId("data").textContent ?? "");

for (const view of views) {
  view.findings = view.groups.flatMap(({ kind, reason, remedy, subjects }) =>
    subjects.map(([pod, node]) => ({ kind, reason, remedy, pod, node })));
}

export const positions = new Map(nodes.map((name, index) => [name, index]));

/** The CPUs of a list such as "0-2,8". @param {string} list */
export const members = (list) => list.split(",").filter(Boolean).flatMap((part) => {
  const [first, last = first] = part.split("-").map(Number);
  return Array.from({ length: last - first + 1 }, (_, step) => first + step);
});

/** Where a pod runs, if it does. @param {View} view @param {string} pod */
export function locate(view, pod) {
  for (const [index, tile] of view.tiles.entries()) {
    const holder = tile.holders.find(({ name }) => name === pod);
    if (holder) return { node: nodes[index], tile, holder };
  }
}

/** @type {string[] | undefined} */
let everyPod;

/** Only a search needs these, so they are not gathered until then. */
export const podNames = () => everyPod ??= [...new Set([
  ...wants.flatMap(({ pods }) => pods),
  ...views[0].tiles.flatMap(({ holders }) => holders.map(({ name }) => name)),
])];
