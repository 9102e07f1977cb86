// Draws what the address asks for, and changes the address when the reader chooses something.
import { addressOf, chosen, chosenView } from "./address.js";
import { nodes, views } from "./data.js";
import { drawNode, drawPod } from "./detail.js";
import { byId, moreButton } from "./dom.js";
import { drawFindings } from "./findings.js";
import { MEASURES, drawFleet, markNode } from "./fleet.js";
import { startSearch } from "./search.js";

const measureMenu = /** @type {HTMLSelectElement} */ (byId("measure"));
/** @type {{key?: string, worst: string}} */
const overview = { worst: "" };

function drawChoice() {
  const { by = "", node, pod } = chosen();
  const view = chosenView();
  const [name, measure] = [...MEASURES].find(([each]) => each === by) ?? [...MEASURES][0];
  // The lists stay as they were opened, unless what they show has changed.
  if (overview.key !== `${view.name} ${name}`) {
    overview.key = `${view.name} ${name}`;
    drawFindings(view);
    overview.worst = drawFleet(view, measure);
  }
  measureMenu.value = name;
  for (const radio of byId("ways").querySelectorAll("input")) radio.checked = radio.value === view.name;
  markNode(pod ? "" : node ?? overview.worst);
  byId("detail").hidden = !pod && !nodes.length;
  if (pod) drawPod(pod);
  else drawNode(node ?? overview.worst);
}

function revealSubject() {
  const { node, pod } = chosen();
  if (!node && !pod) return;
  const { top } = byId("subject").getBoundingClientRect();
  // A list beside the subject must not move away under the pointer.
  if (top < 100 || top > innerHeight / 2) byId("subject").scrollIntoView();
  byId("subject").focus({ preventScroll: true });
}

/** @param {string} address */
function go(address) {
  if (address !== location.hash) history.pushState("visited", "", address);
  drawChoice();
}

function startExplorer() {
  measureMenu.append(...[...MEASURES].map(([name, { label }]) => new Option(label, name)));
  measureMenu.onchange = () => go(addressOf({ way: chosen().way, by: measureMenu.value }));
  for (const radio of byId("ways").querySelectorAll("input")) {
    radio.onchange = () => go(addressOf({ ...chosen(), way: radio.value }));
  }
  addEventListener("click", (event) => {
    const anchor = event.target instanceof Element && event.target.closest("a");
    if (!anchor || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(anchor.hash);
    revealSubject();
  });
  // The browser scrolls back to where a visited view was left. A pasted address has no such place.
  addEventListener("popstate", ({ state }) => {
    drawChoice();
    if (!state) revealSubject();
  });
  startSearch();
  drawChoice();
  revealSubject();
}

for (const table of document.querySelectorAll("table")) {
  const rows = [...table.tBodies[0].rows];
  table.after(moreButton(rows.length, 10, (from, to) => {
    rows.forEach((row, index) => { row.hidden = index >= to; });
    return rows.slice(from, to);
  }));
}
if (views.length) startExplorer();
