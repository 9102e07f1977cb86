// The picture of one node: who holds each CPU and device.
import { link } from "./address.js";
import { machines, members } from "./data.js";
import { make, paged, printable } from "./dom.js";

/** @import { Box, Holder, Slot, Tile } from "./data.js" */

const HUES = [250, 150, 85, 320, 195, 30, 120, 285];

/** @param {number} index @returns {string} */
const letters = (index) =>
  (index < 26 ? "" : letters(Math.floor(index / 26) - 1)) + String.fromCharCode(65 + index % 26);

/** @param {HTMLElement} mark @param {string} title */
const titled = (mark, title) => Object.assign(mark, { title: printable(title) });

/**
 * @param {Tile} tile @param {string} way
 * @param {string} [stressed] If a pod is named, only it is in colour, and no others are listed.
 */
export function drawMachine(tile, way, stressed) {
  const owning = tile.holders
    .filter(({ cpus, devices }) => cpus || devices)
    .sort((one, other) => parseInt(one.cpus ?? "1000000") - parseInt(other.cpus ?? "1000000"));
  const held = owning.flatMap((holder) => members(holder.cpus ?? "").map((cpu) => ({ cpu, holder })));
  const owners = Map.groupBy(held, ({ cpu }) => cpu);
  const [reserved, stranded] = [tile.reserved, tile.stranded].map((list) => new Set(members(list)));
  const undrawn = new Set(tile.slots);

  /** @param {Holder} holder */
  const badge = (holder) => {
    const index = owning.indexOf(holder);
    const mark = make("i", "cpu held", letters(index));
    mark.classList.toggle("split", Boolean(holder.split));
    mark.classList.toggle("faded", Boolean(stressed) && holder.name !== stressed);
    mark.style.setProperty("--hue", String(HUES[index % HUES.length]));
    return mark;
  };

  /** @param {number} cpu */
  const drawCpu = (cpu) => {
    const own = (owners.get(cpu) ?? []).map(({ holder }) => holder);
    if (own.length) {
      const mark = own.length > 1 ? make("i", "cpu twice", "!") : badge(own[0]);
      return titled(mark, `CPU ${cpu}: ${own.map(({ name }) => name).join(" and ")}`);
    }
    const use = stranded.has(cpu) ? "stranded" : reserved.has(cpu) ? "reserved" : "shared";
    return titled(make("i", `cpu ${use}`, use === "stranded" && "×"), `CPU ${cpu}: ${use}`);
  };

  /** @param {Slot} slot */
  const drawSlot = (slot) => {
    undrawn.delete(slot);
    const holder = owning.find(({ name }) => name === slot.holder);
    const mark = holder ? badge(holder) : make("i", slot.healthy ? "cpu" : "cpu reserved");
    mark.classList.add("device");
    return titled(mark, `${slot.resource} ${slot.id}: ${slot.holder || (slot.healthy ? "free" : "unhealthy")}`);
  };

  /** @param {Slot[]} slots */
  const drawSlots = (slots) => [...Map.groupBy(slots, ({ resource }) => resource)]
    .map(([resource, own]) => make("div", "slots", ...own.map(drawSlot), resource));

  /** @param {Box} box @returns {HTMLElement} */
  const drawBox = ({ labels, boxes, cores = [] }) => make("div", "box",
    make("p", "", labels.join(" · ")),
    boxes
      ? make("div", "boxes", ...boxes.map(drawBox))
      : make("div", "cores", ...cores.map((core) => make("div", "core", ...core.map(drawCpu)))),
    ...drawSlots([...undrawn].filter(({ numa }) => labels.includes(`NUMA ${numa}`))));

  /** @param {Holder} holder */
  const drawHolder = (holder) => make("li", "",
    owning.includes(holder) && badge(holder),
    link({ way, pod: holder.name }, holder.name),
    holder.split && make("b", "kind mild", "split"),
    make("span", "quiet", [holder.cpus, holder.devices].filter(Boolean).join(" · ") || "shared CPUs"));

  const boxes = machines[tile.machine]?.map(drawBox);
  const others = tile.holders.filter((holder) => !owning.includes(holder));
  return make("div", "drawing",
    boxes
      ? make("div", "boxes", ...boxes, ...drawSlots([...undrawn]))
      : make("p", "quiet", "This node's topology is unknown, so its CPUs are only counted."),
    !stressed && make("div", "holders", paged([...owning, ...others], owning.length + 4, drawHolder)));
}
