"use strict";

const { nodes, views, machines } = JSON.parse(document.getElementById("data").textContent);
const ROWS = 10;
const MAP_HEIGHT = 480;
const HUES = [250, 150, 85, 320, 195, 30, 120, 285];
const MILD = ["split", "warning"];
const positions = new Map(nodes.map((name, index) => [name, index]));
let query = "";
let selected = 0;

const byId = (id) => document.getElementById(id);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const matches = (text) => text.toLowerCase().includes(query);
const printable = (text) => text.replace(/\p{C}/gu, (c) => `\\u{${c.codePointAt(0).toString(16)}}`);

// Strings become text nodes, so nothing from the input is ever parsed as markup.
function make(tag, className, children = []) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  for (const child of children) {
    if (child) element.append(typeof child === "string" ? printable(child) : child);
  }
  return element;
}

function members(list) {
  return list.split(",").filter(Boolean).flatMap((part) => {
    const [first, last = first] = part.split("-").map(Number);
    return Array.from({ length: last - first + 1 }, (_, step) => first + step);
  });
}

function letters(index) {
  return (index < 26 ? "" : letters(Math.floor(index / 26) - 1)) + String.fromCharCode(65 + index % 26);
}

// The fleet

function drawFleet(view) {
  const rejecting = new Set(view.findings.filter(([kind]) => kind === "rejected").map((f) => f[2]));
  const named = nodes.length * views.length <= 48;
  view.cells = view.tiles.map(([, , load, holders], index) => {
    const split = holders.filter(([, , isSplit]) => isSplit).length;
    const rejected = rejecting.has(nodes[index]);
    const cell = make("button", `tile${split ? " has-split" : ""}${rejected ? " has-rejected" : ""}`);
    const name = printable(nodes[index]);
    cell.title = `${name}: ${load}% requested, ${split} split${rejected ? ", rejected a pod" : ""}`;
    if (named) cell.textContent = `${name}\n${load}%`;
    cell.style.setProperty("--load", load);
    cell.tabIndex = -1;
    cell.value = index;
    return cell;
  });
  const map = view.map = make("div", named ? "map named" : "map");
  map.onclick = ({ target }) => target.value && reveal(Number(target.value));
  map.onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 }[event.key];
    const shown = view.cells.filter((cell) => !cell.hidden);
    const next = step && shown[shown.indexOf(event.target) + step];
    if (!next) return;
    event.preventDefault();
    select(Number(next.value));
    next.focus();
  };
  return make("div", "card", [view.name && make("h3", "", [view.name]), map]);
}

// Tiles shrink until the whole fleet is in view: a map that is cut off would mislead.
function fitFleet() {
  const width = byId("fleet").querySelector(".map").clientWidth;
  const pitch = Math.min(32, Math.max(4, Math.floor(Math.sqrt(width * MAP_HEIGHT / nodes.length))));
  const gap = pitch < 12 ? 1 : 2;
  const longest = nodes.reduce((most, name) => Math.max(most, name.length), 6);
  byId("fleet").style.cssText = `--size: ${pitch - gap}px; --gap: ${gap}px; --name: ${longest}`;
}

function select(index) {
  for (const { cells } of views) {
    Object.assign(cells[selected], { tabIndex: -1, ariaPressed: null });
    Object.assign(cells[index], { tabIndex: 0, ariaPressed: "true" });
  }
  selected = index;
  byId("node-name").textContent = `Node ${printable(nodes[index])}`;
  byId("node").replaceChildren(...views.map((view) => drawNode(view.name, view.tiles[index])));
}

function reveal(index) {
  select(index);
  byId("node-section").scrollIntoView({ block: "nearest" });
}

// One node

function drawNode(way, [machine, reserved, load, holders]) {
  const pinned = holders
    .filter(([, list]) => list)
    .map(([name, list, split]) => ({ name, list, split, cpus: members(list) }))
    .sort((one, other) => one.cpus[0] - other.cpus[0]);
  const owners = new Map();
  pinned.forEach((holder, index) => {
    Object.assign(holder, { index, marks: [] });
    for (const cpu of holder.cpus) owners.set(cpu, [...(owners.get(cpu) ?? []), holder]);
  });
  const kept = new Set(members(reserved));

  // Pointing at a pod, or searching for it, fades the others.
  const stress = (wanted) => {
    const some = pinned.some(wanted);
    for (const holder of pinned) {
      for (const mark of holder.marks) mark.classList.toggle("faded", some && !wanted(holder));
    }
  };
  const relax = () => stress((holder) => matches(holder.name));
  const follow = (element, holder) => {
    holder.marks.push(element);
    element.onpointerenter = () => stress((other) => other === holder);
    element.onpointerleave = relax;
    return element;
  };
  const badge = ({ index, split }) => {
    const mark = make("i", split ? "cpu held split" : "cpu held", [letters(index)]);
    mark.style.setProperty("--hue", HUES[index % HUES.length]);
    return mark;
  };
  const drawCpu = (cpu) => {
    const own = owners.get(cpu) ?? [];
    let mark = make("i", kept.has(cpu) ? "cpu reserved" : "cpu");
    if (own.length > 1) mark = make("i", "cpu twice", ["!"]);
    else if (own.length) mark = follow(badge(own[0]), own[0]);
    const use = own.map(({ name }) => name).join(" and ") || (kept.has(cpu) ? "reserved" : "not pinned");
    mark.title = printable(`CPU ${cpu}: ${use}`);
    return mark;
  };
  const drawBox = ({ labels, boxes, cores }) => make("div", "box", [
    make("p", "", [labels.join(" · ")]),
    boxes
      ? make("div", "boxes", boxes.map(drawBox))
      : make("div", "cores", cores.map((core) => make("div", "core", core.map(drawCpu)))),
  ]);

  const key = pinned.map((holder) => follow(make("li", "", [
    badge(holder), holder.name, holder.split && make("b", "", ["split"]),
    make("span", "quiet", holder.list.split(/(?<=,)/).flatMap((part) => [part, make("wbr", "", [])])),
  ]), holder));
  const others = holders.filter(([, list]) => !list).map(([name]) => name);
  const listed = [...new Set([...others.filter(matches), ...others])].slice(0, 6);
  if (others.length) {
    const more = others.length > listed.length ? ` and ${others.length - listed.length} more` : "";
    key.push(make("li", "quiet", [`${machines[machine] ? "Not pinned" : "Pods"}: ${listed.join(", ")}${more}`]));
  }
  const picture = machines[machine]
    ? make("div", "boxes", machines[machine].map(drawBox))
    : make("p", "quiet", ["This node's topology is unknown, so its CPUs are only counted."]);
  relax();
  return make("div", "", [
    way && make("h3", "", [`${way} `, make("span", "quiet", [`${load}% of CPU requested`])]),
    make("div", "drawing", [picture, make("ul", "holders", key)]),
  ]);
}

// Findings

// Shows the first items, and a button that shows more.
function paged(tag, items, first, draw, noun) {
  const list = make(tag);
  const more = make("button", "link more");
  const extend = (count) => {
    list.append(...items.slice(list.children.length, count).map(draw));
    more.hidden = count >= items.length;
    more.textContent = `and ${counted(items.length - count, `more ${noun}`)}`;
  };
  more.onclick = () => extend(Math.max(ROWS, list.children.length * 4));
  extend(first);
  return [list, more];
}

function drawPod([, pod, node]) {
  const link = positions.has(node) && make("button", "link", [node]);
  if (link) link.onclick = () => reveal(positions.get(node));
  return make("li", "", [pod, pod && link && make("span", "quiet", [" on "]), link]);
}

// Pods with the same thing said of them share a row.
function drawFindings(name, findings) {
  const groups = [...Map.groupBy(findings, ([kind, , , reason]) => `${kind} ${reason}`).values()];
  const drawGroup = (alike) => {
    const [kind, , , reason] = alike[0];
    return make("tr", "", [
      make("td", kind, [`${alike.length.toLocaleString("en")} ${kind}`]),
      make("td", "", [reason]),
      make("td", "", paged("ul", alike, 2, drawPod, "pod")),
    ]);
  };
  const none = [make("p", "quiet", [query ? "Nothing matches." : "Nothing."])];
  const rows = groups.length ? paged("table", groups, ROWS, drawGroup, "reason") : none;
  return make("div", "", [name && make("h3", "", [name]), ...rows]);
}

function search() {
  query = byId("search").value.trim().toLowerCase();
  const found = views.map(({ findings }) => findings.filter((finding) => finding.some(matches)));
  byId("finding-count").textContent = counted(found.flat().length, "finding");
  byId("findings").replaceChildren(...views.map(({ name }, at) => drawFindings(name, found[at])));

  const shown = new Set();
  views.forEach(({ tiles, cells }, at) => {
    const named = new Set(found[at].map(([, , node]) => node));
    tiles.forEach(([, , , holders], index) => {
      const hit = matches(nodes[index]) || named.has(nodes[index]) || holders.some(([pod]) => matches(pod));
      cells[index].hidden = !hit;
      if (hit) shown.add(index);
    });
  });
  byId("fleet-count").textContent = (query ? `${shown.size.toLocaleString("en")} of ` : "") + counted(nodes.length, "node");
  if (nodes.length) select(shown.has(selected) ? selected : shown.values().next().value ?? selected);
}

for (const view of views) view.findings.sort(([one], [other]) => MILD.indexOf(one) - MILD.indexOf(other));
byId("fleet").replaceChildren(...views.map(drawFleet));
byId("fleet-section").hidden = nodes.length < 2;
byId("node-section").hidden = !nodes.length;
byId("search").oninput = search;
onresize = fitFleet;
fitFleet();
for (const { map, cells } of views) for (const cell of cells) map.append(cell);

// Open on the node with the most to see.
const splits = views[0].tiles.map(([, , , holders]) => holders.filter(([, , split]) => split).length);
selected = splits.reduce((best, count, index) => (count > splits[best] ? index : best), 0);
search();
