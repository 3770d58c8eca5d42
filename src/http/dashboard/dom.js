// Builds elements. Strings only ever become text nodes, so users' text cannot become markup.

export const byId = (id) => document.getElementById(id);

const present = (children) => children.flat(Infinity).filter((child) => child != null && child !== false);

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...present(children));
  return element;
}

export const html = (tag, attributes, ...children) => build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const note = (text) => html("p", { class: "muted" }, text);

export const card = (title, ...children) => html("div", { class: "card" }, html("h3", {}, title), children);

export const notice = (tone, title, text) =>
  html("p", { class: `notice ${tone}` }, html("strong", {}, title), " ", html("span", {}, text));

export function table(heads, rows, attributes = {}) {
  const head = html("tr", {}, heads.map((text) => html("th", { scope: "col" }, text)));
  const body = rows.map((row) => html("tr", {}, row.map((cell) => html("td", {}, cell))));
  return html("table", attributes, html("thead", {}, head), html("tbody", {}, body));
}

/** Replaces the children if they differ, so that an idle page keeps a reader's place and selection. */
export function fill(parent, ...children) {
  const fresh = build(parent.cloneNode(false), {}, children);
  if (!fresh.isEqualNode(parent)) parent.replaceChildren(...fresh.childNodes);
}
