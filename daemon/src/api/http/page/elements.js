// Making and changing elements. Names, targets and errors are users' text: they reach the page only as text nodes
// and attribute values.

const byId = (id) => document.getElementById(id);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS(byId("chart").namespaceURI, tag), attributes, children);
const faint = (text) => html("p", { class: "faint" }, text);
const clip = (text) => html("code", { class: "clip", title: text }, text);

// Makes `parent` have these children, and keeps every node that it can, so that a selection, the focus and what is
// scrolled all stay. A node with `data-key` is the same one wherever it has moved down to.
function patch(parent, wanted) {
  const keyOf = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;
  const spare = new Map();
  for (const node of parent.childNodes) spare.set(keyOf(node), [...(spare.get(keyOf(node)) ?? []), node]);
  const nodes = wanted.map((node) => {
    const kept = spare.get(keyOf(node))?.shift();
    if (kept instanceof Text && kept.data !== node.data) kept.data = node.data;
    if (kept instanceof Element && !kept.isEqualNode(node)) {
      for (const name of kept.getAttributeNames()) if (!node.hasAttribute(name)) kept.removeAttribute(name);
      for (const { name, value } of node.attributes) kept.setAttribute(name, value);
      patch(kept, [...node.childNodes]);
    }
    return kept ?? node;
  });
  [...spare.values()].flat().forEach((node) => node.remove());
  nodes.forEach((node, i) => parent.childNodes[i] === node || parent.insertBefore(node, parent.childNodes[i] ?? null));
}
const show = (id, ...children) => patch(byId(id), [...html("div", {}, ...children.filter(Boolean)).childNodes]);

// A column is its heading, what it shows of a row, and its class; or false. `keyOf` names a row.
function table(columns, rows, keyOf) {
  const line = (tag, key, content) => {
    const cell = (column) => html(tag, { class: column[2] ?? "", "data-key": column[0] }, ...[content(column)].flat());
    return html("tr", { "data-key": key }, ...columns.filter(Boolean).map(cell));
  };
  const lines = rows.map((row) => line("td", keyOf(row), (column) => column[1](row)));
  return html("table", {}, html("thead", {}, line("th", "", (column) => column[0])), html("tbody", {}, ...lines));
}

// One line that loses its start where it is too long, since a path's end says the most.
const path = (text) => html("p", { class: "line path", title: text }, html("bdi", {}, html("code", {}, text)));
