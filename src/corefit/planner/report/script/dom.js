// Small tools for building the page. Strings become text nodes, so no name is parsed as markup.

/** @typedef {Node | string | false | undefined} Child */

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {number} count */
export const numeral = (count) => count.toLocaleString("en");

/** @param {number} count @param {string} noun */
export const counted = (count, noun) => `${numeral(count)} ${noun}${count === 1 ? "" : "s"}`;

/** Spells out the characters that could hide or reorder text. @param {string} text */
export const printable = (text) =>
  text.replace(/\p{C}/gu, (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`);

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {string} className @param {Child[]} children
 */
export function make(tag, className = "", ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  for (const child of children) {
    if (child) element.append(typeof child === "string" ? printable(child) : child);
  }
  return element;
}

/**
 * A button that reveals more of a list each time, and hands the focus to the first new item.
 * @param {number} total @param {number} first
 * @param {(from: number, to: number) => HTMLElement[]} reveal
 */
export function moreButton(total, first, reveal) {
  const button = make("button", "more");
  let shown = 0;
  /** @param {number} count */
  const extend = (count) => {
    const items = reveal(shown, count);
    shown = count;
    button.hidden = shown >= total;
    button.textContent = `Show more (${numeral(total - shown)} left)`;
    return items;
  };
  button.onclick = () => {
    const [item] = extend(Math.max(50, shown * 5));
    (item.querySelector("a") ?? Object.assign(item, { tabIndex: -1 })).focus();
  };
  // A button in place of one last item would save nothing.
  extend(total === first + 1 ? total : first);
  return button;
}

/**
 * A list that draws only its first items, until more are asked for.
 * @template Item
 * @param {Item[]} items @param {number} first @param {(item: Item) => HTMLElement} draw
 */
export function paged(items, first, draw) {
  const list = make("ul", "bare");
  const more = moreButton(items.length, first, (from, to) =>
    items.slice(from, to).map((item) => list.appendChild(draw(item))));
  return make("div", "", list, more);
}
