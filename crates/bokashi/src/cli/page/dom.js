"use strict";
// Builds the page's elements. A string always becomes text, so no name can turn into markup.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
let isPrinting = false;

// Children may be nested in arrays, and those that are `false` or missing are left out.
function fill(parent, ...children) {
  parent.replaceChildren();
  for (const child of children.flat(Infinity)) if (child) parent.append(child);
  return parent;
}

function build(element, attributes, children) {
  for (const [key, value] of Object.entries(attributes)) if (value != null) element.setAttribute(key, value);
  return fill(element, children);
}

const html = (name, attributes, ...children) => build(document.createElement(name), attributes, children);
const svg = (name, attributes, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", name), attributes, children);

const paragraph = (...children) => html("p", {}, children);
const hint = (...children) => html("p", { class: "note hint" }, children);
const pill = (shade, text) => html("span", { class: `pill ${shade}` }, text);
const joined = (items, separator) => items.map((item, at) => [at > 0 && separator, item]);
const withCode = (text) => text.split("`").map((part, at) => (at % 2 ? html("code", {}, part) : part));
const counted = (count, one, many = `${one}s`) => `${count.toLocaleString("en")} ${count === 1 ? one : many}`;

// Lets a long name break after its dots and underscores.
const breakable = (name) => name.split(/(?<=[._])/).map((part) => [part, html("wbr", {})]);

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

// The first items, and a button for the rest. Paper gets them all. `wrap` makes the button fit among the items.
function capped(items, most, render, wrap = (button) => button) {
  if (isPrinting || items.length <= most) return items.map(render);
  const button = html("button", { class: "more" }, `Show ${(items.length - most).toLocaleString("en")} more`);
  const holder = wrap(button);
  button.onclick = () => {
    const rest = fill(document.createDocumentFragment(), items.slice(most).map(render));
    const first = rest.querySelector("a");
    holder.replaceWith(rest);
    first?.focus();
  };
  return [items.slice(0, most).map(render), holder];
}

// `widths` has each column's header, with its share of the width in percent.
function table(widths, items, cellsOf) {
  const MOST_ROWS = 100;
  const headers = Object.keys(widths);
  const header = (name) => html("th", { style: `width: ${widths[name]}%` }, name);
  const cell = (content) => html("td", { "data-label": content?.label }, content?.value ?? content);
  const row = (item) => html("tr", {}, cellsOf(item).map(cell));
  const rows = capped(items, MOST_ROWS, row, (it) => html("tr", {}, html("td", { colspan: headers.length }, it)));
  const head = html("thead", {}, html("tr", {}, headers.map(header)));
  return items.length > 0 && html("table", { class: "stacks" }, head, html("tbody", {}, rows));
}

// A cell that needs its header beside it on a phone.
const labelled = (label, value) => value && { label, value };
