// Class names, file names and sentences enter the page as text nodes only, never as markup.
const byId = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node[name] = value;
    else if (value !== false) node.setAttribute(name, value);
  }
  node.append(...children);
  return node;
}
const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const bdi = (text) => html("bdi", {}, text);

const collator = new Intl.Collator(undefined, { numeric: true });
const count = (n) => n.toLocaleString("en");
const plural = (n, one, many = `${one}s`) => `${count(n)} ${n === 1 ? one : many}`;
const percent = (value) => (Number.isNaN(value) ? "–" : `${value.toFixed(1)}%`);

/** A signed difference, coloured by whether it is good. `good` is the sign that is. */
function change(difference, digits = 1, good = 1) {
  const size = Math.abs(difference);
  if (!(size >= 0.05)) return "";
  const text = (difference > 0 ? "+" : "−") + (digits ? size.toFixed(digits) : count(size));
  return html("span", { class: difference * good > 0 ? "good" : "bad" }, text);
}

/** Size a chart's coordinates to its width on screen, so that its text is never scaled down. */
function fitChart(chart, height) {
  const width = Math.max(240, Math.round(chart.getBoundingClientRect().width));
  chart.setAttribute("viewBox", `0 0 ${width} ${height}`);
  return width;
}

const pointIn = (chart, event) =>
  new DOMPoint(event.clientX, event.clientY).matrixTransform(chart.getScreenCTM().inverse());

/** Replace a node's children, and keep the keyboard's focus on the child with the same key. */
function replaceKeepingFocus(node, children) {
  const key = node.contains(document.activeElement) && document.activeElement.dataset.key;
  node.replaceChildren(...children);
  if (key) node.querySelector(`[data-key="${key}"]`)?.focus({ preventScroll: true });
}
