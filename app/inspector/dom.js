"use strict";
// The data, and the helpers that all sections share.

const data = JSON.parse(document.getElementById("data").textContent);

/** An element from "tag.class.class". Strings among the children become text nodes, never markup. */
function el(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const isSvg = ["svg", "path", "line"].includes(tag);
  const node = isSvg ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  node.classList.add(...classes);
  for (const child of children.flat(Infinity)) {
    if (typeof child === "string" || child instanceof Node) node.append(child);
    else if (child) setProperties(node, child);
  }
  return node;
}

function setProperties(node, properties) {
  for (const [key, value] of Object.entries(properties)) {
    if (key === "style") Object.assign(node.style, value);
    else if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
    else node.setAttribute(key, value);
  }
}

const fill = (node, ...children) => node.replaceChildren(...el("div", children).childNodes);
const section = (id, ...children) => fill(document.getElementById(id), children);
const heading = (title, ...rest) => el("div.heading", el("h2", title), rest);
const stored = (text) => el("span.stored", { dir: "auto" }, text);
const meter = (share, health) => el(`span.meter.${health}`, el("span", { style: { width: css(share) } }));

/** A list that shows its items a page at a time. */
function paged(list, items, draw, pageSize) {
  let shown = 0;
  const more = el("button.more", { type: "button", onclick: () => focusOn(showPage()) });
  const focusOn = (node) => {
    node.tabIndex = -1;
    node.focus({ preventScroll: true });
  };
  function showPage() {
    const page = items.slice(shown, (shown += pageSize)).map(draw);
    list.append(...page);
    more.hidden = shown >= items.length;
    more.textContent = `Show more (${number(items.length - shown)} left)`;
    return page[0];
  }
  showPage();
  return [list, more];
}

const number = (value) => value.toLocaleString("en");
const counted = (value, noun, plural = `${noun}s`) => `${number(value)} ${value === 1 ? noun : plural}`;
const percent = (share) => `${Math.round(share * 100)}%`;
const css = (share) => `${Math.min(Math.max(share, 0), 1) * 100}%`;
const sum = (values) => values.reduce((total, value) => total + value, 0);

function formatter(options) {
  const format = new Intl.DateTimeFormat("en-GB", { timeZone: data.timezone, ...options });
  return (seconds) => format.format(seconds * 1000);
}
const dayAndTime = formatter({ dateStyle: "medium", timeStyle: "short" });

function span(seconds) {
  const units = [["day", 86400], ["hour", 3600], ["minute", 60], ["second", 1]];
  const [unit, size] = units.find(([, size]) => Math.abs(seconds) >= size) ?? units.at(-1);
  return counted(Math.round(Math.abs(seconds) / size), unit);
}

/** A time as seen from the moment at which the page was made. */
function relative(seconds) {
  const age = data.now - seconds;
  const words = Math.abs(age) < 60 ? "now" : age > 0 ? `${span(age)} ago` : `in ${span(age)}`;
  return el("time", { title: dayAndTime(seconds) }, words);
}

const ACTIONS = ["archive", "rotate", "split", "rethink"];
/** Each of the four actions has a shape as well as a colour. */
const mark = (kind) => el(`span.mark.${ACTIONS.includes(kind) ? kind : "other"}`, { "aria-hidden": "true" });
