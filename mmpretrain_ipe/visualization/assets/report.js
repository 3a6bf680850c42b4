"use strict";
// Class names and sentences enter the page as text nodes only, never as markup.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const MOST_ROWS = 200;
const INK = "#1d2733";
const PLOT = { left: 40, right: 600, top: 22, bottom: 246 };

const tilt = byId("tilt");
const middle = byId("middle");
const centre = { tilt: (data.tilts.length - 1) / 2, middle: data.middles.indexOf(1) };
const stopAt = (t, m) => data.stops[m * data.tilts.length + t];
const balanced = stopAt(centre.tilt, centre.middle);
const state = { given: Boolean(data.given), sort: "recall", direction: 1 };
const current = () => (state.given ? data.given : stopAt(+tilt.value, +middle.value));

const count = (n) => n.toLocaleString("en");
const percent = (value) => (Number.isNaN(value) ? "–" : `${value.toFixed(1)}%`);
const groupOf = (label) => data.groups.find((group) => data.train[label] >= group.fewest);
const scored = data.groups.filter(({ key }) => data.groups.length > 1 && key in balanced.scores);
const overall = { key: "balanced", name: "All", colour: INK };

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS(byId("chart").namespaceURI, tag), attributes, children);

function change(points) {
  if (!(Math.abs(points) >= 0.05)) return "";
  const [kind, sign] = points > 0 ? ["up", "+"] : ["down", "−"];
  return html("span", { class: kind }, sign + Math.abs(points).toFixed(1));
}

function showCards() {
  const card = (key, title, colour, detail) => {
    const value = current().scores[key];
    return html(
      "div",
      { class: "card", id: `score-${key}`, style: `--colour: ${colour}` },
      html("h3", {}, title),
      html("b", {}, percent(value)),
      change(value - balanced.scores[key]),
      html("small", {}, detail),
    );
  };
  const groups = scored.map(({ key, name, colour, size, fewest, most }) => {
    const images = fewest === most ? count(most) : `${count(fewest)} to ${count(most)}`;
    const classes = size === 1 ? "1 class" : `${count(size)} classes`;
    return card(key, `${name} classes`, colour, `recall of ${classes} with ${images} training images`);
  });
  byId("cards").replaceChildren(
    ...groups,
    card("balanced", "All classes", INK, "mean recall, where each class counts the same"),
    card("top1", "All images", "#5d6b7a", "accuracy, where each test image counts the same"),
  );
}

const lines = [...scored, overall];
const recalls = [...data.stops, data.given || balanced].flatMap((stop) =>
  lines.map((line) => stop.scores[line.key]),
);
const floor = Math.min(90, 10 * Math.floor(Math.min(...recalls) / 10));
const ceiling = Math.max(floor + 10, 10 * Math.ceil(Math.max(...recalls) / 10));
const x = (t) => PLOT.left + ((PLOT.right - PLOT.left) * t) / (data.tilts.length - 1);
const y = (value) => PLOT.bottom - ((PLOT.bottom - PLOT.top) * (value - floor)) / (ceiling - floor);

function showChart() {
  const parts = [svg("text", { x: 4, y: 12 }, "Recall")];
  const across = (value) => ({ x1: PLOT.left, x2: PLOT.right, y1: y(value), y2: y(value) });
  for (let value = floor; value <= ceiling; value += ceiling - floor > 20 ? 10 : 5) {
    parts.push(
      svg("line", { ...across(value), stroke: "#e8ecf1" }),
      svg("text", { x: PLOT.left - 8, y: y(value) + 4, "text-anchor": "end" }, `${value}%`),
    );
  }
  data.tilts.forEach((name, t) => {
    const place = { x: x(t), y: PLOT.bottom + 17, "text-anchor": "middle" };
    if (t % 2 === 0) parts.push(svg("text", place, name.split(" ").pop()));
  });
  const here = x(+tilt.value);
  if (!state.given) {
    parts.push(svg("line", { x1: here, x2: here, y1: PLOT.top, y2: PLOT.bottom, stroke: "#9aa6b2" }));
  }
  for (const { key, colour } of lines) {
    const points = data.tilts.map((_, t) => [x(t), y(stopAt(t, +middle.value).scores[key])]);
    const dashes = key === overall.key ? "5 4" : "none";
    const look = { fill: "none", stroke: colour, "stroke-width": 2, "stroke-dasharray": dashes };
    const value = current().scores[key];
    parts.push(
      svg("polyline", { points: points.join(" "), ...look }),
      // A given preference can name classes, so it has a level but no place on the axis.
      state.given
        ? svg("line", { ...across(value), stroke: colour, "stroke-dasharray": "1.5 3" })
        : svg("circle", { cx: here, cy: y(value), r: 5, fill: colour, stroke: "white" }),
    );
  }
  if (state.given) {
    const place = { x: PLOT.right, y: 12, "text-anchor": "end" };
    parts.push(svg("text", place, "Dotted levels: your preference"));
  }
  byId("chart").replaceChildren(...parts);
}

function classRow(label) {
  const { correct, predicted } = current();
  const test = data.test[label];
  return {
    label,
    name: data.classes[label],
    train: data.train[label],
    test,
    recall: (100 * correct[label]) / test,
    change: (100 * (correct[label] - balanced.correct[label])) / test,
    precision: (100 * correct[label]) / predicted[label],
  };
}

const collator = new Intl.Collator(undefined, { numeric: true });
function compare(first, second) {
  const [a, b] = [first[state.sort], second[state.sort]];
  if (state.sort === "name") return state.direction * collator.compare(a, b);
  return Number.isNaN(a) - Number.isNaN(b) || state.direction * (a - b) || 0;
}

const nameCell = (label) => html("td", { class: "name" }, html("bdi", {}, data.classes[label]));
const barCell = (label, share, text) =>
  html("td", { class: "bar", style: `--share: ${share || 0}%; --colour: ${groupOf(label).colour}` }, text);

function showClasses() {
  const wanted = byId("search").value.trim().normalize().toLowerCase();
  const rows = data.classes
    .map((_, label) => classRow(label))
    .filter((row) => row.name.toLowerCase().includes(wanted) || `#${row.label}` === wanted)
    .sort(compare);
  const shown = rows.slice(0, MOST_ROWS).map((row) =>
    html(
      "tr",
      {},
      html("td", { class: "label" }, row.label),
      nameCell(row.label),
      html("td", {}, count(row.train)),
      html("td", {}, count(row.test)),
      barCell(row.label, row.recall, percent(row.recall)),
      html("td", {}, change(row.change)),
      barCell(row.label, row.precision, percent(row.precision)),
    ),
  );
  byId("classes").replaceChildren(...shown);
  byId("shown").textContent =
    `${count(shown.length)} of ${count(data.classes.length)} classes. Click a heading to sort.`;
  for (const button of document.querySelectorAll("[data-sort]")) {
    const order = state.direction > 0 ? "ascending" : "descending";
    button.parentNode.setAttribute("aria-sort", button.dataset.sort === state.sort ? order : "none");
  }
}

function showPairs() {
  const rows = current().pairs.map(([truth, taken, images]) => {
    const text = `${count(images)} of ${count(data.test[truth])}`;
    const share = barCell(truth, (100 * images) / data.test[truth], text);
    return html("tr", {}, nameCell(truth), nameCell(taken), share);
  });
  byId("pairs").replaceChildren(...rows);
  byId("flawless").hidden = rows.length > 0;
}

function show() {
  const weight = data.middles[+middle.value];
  const stop = data.tilts[+tilt.value] + (weight === 1 ? "" : `, mid-sized ×${weight}`);
  const position = state.given ? "your preference" : stop;
  byId("position").textContent = state.given ? "As you gave it" : stop[0].toUpperCase() + stop.slice(1);
  tilt.setAttribute("aria-valuetext", stop);
  for (const node of document.querySelectorAll(".under")) node.textContent = position;
  byId("option").textContent = current().option;
  byId("copy").textContent = "Copy";
  showCards();
  showChart();
  showClasses();
  showPairs();
}

function moveTo(t, m, given = false) {
  [tilt.value, middle.value, state.given] = [t, m, given];
  show();
}

tilt.oninput = middle.oninput = () => moveTo(tilt.value, middle.value);
byId("reset").onclick = () => moveTo(centre.tilt, centre.middle);
byId("given").onclick = () => moveTo(centre.tilt, centre.middle, true);
byId("search").oninput = showClasses;
byId("chart").onpointerdown = byId("chart").onpointermove = (event) => {
  if (event.buttons !== 1) return;
  const point = new DOMPoint(event.clientX, event.clientY);
  const along = point.matrixTransform(byId("chart").getScreenCTM().inverse()).x - PLOT.left;
  moveTo(Math.round(along / (x(1) - x(0))), middle.value);
};
byId("copy").onclick = async () => {
  // Where the browser withholds the clipboard, the selection is ready for the keyboard's copy.
  getSelection().selectAllChildren(byId("option"));
  await navigator.clipboard.writeText(current().option);
  byId("copy").textContent = "Copied";
};
for (const button of document.querySelectorAll("[data-sort]")) {
  button.onclick = () => {
    state.direction = state.sort === button.dataset.sort ? -state.direction : 1;
    state.sort = button.dataset.sort;
    showClasses();
  };
}

byId("live").hidden = false;
moveTo(centre.tilt, centre.middle, state.given);
