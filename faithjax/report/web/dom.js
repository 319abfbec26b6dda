// Building elements. Text only ever becomes text nodes.

function fill(node, attributes, children = []) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else if (value != null) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return node;
}

const el = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const isolated = (text) => el("bdi", {}, text);
const quoted = (text) => ["“", isolated(text), "”"];
const scrolling = (content) => el("div", { class: "scroll", tabindex: 0 }, content);
const range = (length) => [...Array(length).keys()];
const folded = (text) => `${text}`.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();

// Replaces a container's content, and gives the focus back to the control that had it.
function redraw(container, ...content) {
  const focused = container.contains(document.activeElement) && document.activeElement.name;
  container.replaceChildren();
  fill(container, {}, content);
  if (focused) container.querySelector(`[name="${focused}"]`)?.focus({ preventScroll: true });
}

function direction(text) {
  const first = text.match(/\p{L}/u)?.[0] ?? "";
  return /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufeff]/.test(first) ? "rtl" : "ltr";
}
