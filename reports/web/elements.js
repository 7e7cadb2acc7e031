// Building the page. Text only ever becomes text nodes, so nothing that a user wrote can be markup.
"use strict";

const byId = (id) => document.getElementById(id);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child !== null));
  return made;
}

function table(headings, rows) {
  const row = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  return element(
    "table",
    {},
    element("thead", {}, row("th", headings)),
    element("tbody", {}, ...rows.map((cells) => row("td", cells))),
  );
}

// Changes only what differs, so that a refresh keeps the focus, the scroll and a click that is under way.
// Handlers therefore sit on the page, and read an element's `name` and `value`.
function show(parent, ...wanted) {
  wanted.forEach((node, index) => {
    const present = parent.childNodes[index];
    if (!present) parent.append(node);
    else if (present.cloneNode().isEqualNode(node.cloneNode())) {
      if (node.type === "checkbox") present.checked = node.checked;
      if (node instanceof Element) show(present, ...node.childNodes);
    } else present.replaceWith(node);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

const decimal = (value) => (typeof value === "number" ? value.toFixed(4) : "–");
const whole = (value) => Math.round(value).toLocaleString("en");
const gigabytes = (bytes) => `${(bytes / 1e9).toFixed(1)} GB`;
const stateLabel = (state) => element("span", { className: state }, state.replace("_", " "));
