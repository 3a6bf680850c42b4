// The table of classes and the table of confused pairs.
const ROWS = 200;
const table = { sort: "recall", direction: 1, picked: null, classes: ROWS, pairs: ROWS };
/** Shows the images of a confused pair. Only the served page has them. */
let onPair = null;

/** Spell a name without case, accents and separators, so that "sour cream" finds Sour-Cream. */
const searchKey = (text) =>
  text.normalize("NFKD").toLowerCase().replace(/[\u0300-\u036f\s_.,/\p{Pd}]/gu, "");
const searchKeys = data.classes.map((name, label) =>
  [name, ...(data.other_names[label] ?? [])].map(searchKey),
);

function matcher() {
  const text = byId("search").value.trim();
  const key = searchKey(text);
  return (label) => text === `#${label}` || searchKeys[label].some((name) => name.includes(key));
}

function compare(first, second) {
  const [a, b] = [first[table.sort], second[table.sort]];
  if (table.sort === "name") return table.direction * collator.compare(a, b);
  return Number.isNaN(a) - Number.isNaN(b) || table.direction * (a - b) || 0;
}

const barCell = (label, share, ...content) =>
  html("td", { class: "bar", style: `--share: ${share || 0}%; --colour: ${groupOf(label).colour}` }, ...content);

function showRows(id, rows, total, noun) {
  replaceKeepingFocus(byId(id), rows);
  byId(`${id}-shown`).textContent = `${count(rows.length)} of ${noun}.`;
  byId(`${id}-more`).hidden = rows.length >= total;
}

function showClasses() {
  const [{ correct, predicted }, before, wanted] = [tally(current), tally(balanced()).correct, matcher()];
  const rows = data.classes
    .map((name, label) => ({
      label,
      name,
      train: data.train[label],
      test: data.test[label],
      recall: (100 * correct[label]) / data.test[label],
      change: correct[label] - before[label],
      precision: (100 * correct[label]) / predicted[label],
    }))
    .filter((row) => wanted(row.label))
    .sort(compare);
  const shown = rows.slice(0, table.classes).map(({ label, name, ...row }) => {
    const look = { class: "link", "data-key": label, "aria-pressed": `${label === table.picked}` };
    return html(
      "tr",
      {},
      html("td", { class: "label" }, label),
      html("td", { class: "name" }, html("button", { ...look, onclick: () => pick(label) }, bdi(name))),
      html("td", { class: "train" }, count(row.train)),
      html("td", {}, count(row.test)),
      barCell(label, row.recall, percent(row.recall)),
      html("td", {}, change(row.change, 0)),
      barCell(label, row.precision, percent(row.precision)),
    );
  });
  showRows("classes", shown, rows.length, plural(size, "class", "classes"));
  for (const button of document.querySelectorAll("[data-sort]")) {
    const order = table.direction > 0 ? "ascending" : "descending";
    button.parentNode.setAttribute("aria-sort", button.dataset.sort === table.sort ? order : "none");
  }
}

function showPairs() {
  const wanted = table.picked === null ? matcher() : (label) => label === table.picked;
  // A class's own misses come before the false alarms for it.
  const pairs = pairsOf(current)
    .filter(([truth, taken]) => wanted(truth) || wanted(taken))
    .sort((a, b) => wanted(b[0]) - wanted(a[0]) || b[2] - a[2] || a[0] - b[0] || a[1] - b[1]);
  const shown = pairs.slice(0, table.pairs).map(([truth, taken, images]) => {
    const text = `${count(images)} of ${count(data.test[truth])}`;
    const look = { class: "link", "data-key": `${truth}-${taken}`, title: "Show these images" };
    const cell = onPair ? html("button", { ...look, onclick: () => onPair(truth, taken) }, text) : text;
    const names = [truth, taken].map((label) => html("td", { class: "name" }, bdi(data.classes[label])));
    return html("tr", {}, ...names, barCell(truth, (100 * images) / data.test[truth], cell));
  });
  showRows("pairs", shown, pairs.length, plural(current.confusions.size, "confused pair"));
  byId("flawless").hidden = current.confusions.size > 0;
  byId("picked").hidden = table.picked === null;
  byId("picked-name").textContent = data.classes[table.picked] ?? "";
}

function showTables() {
  showClasses();
  showPairs();
}

function restartTables(...ids) {
  for (const id of ids) {
    table[id] = ROWS;
    byId(id).closest(".scroll").scrollTop = 0;
  }
  showTables();
}

function pick(label) {
  table.picked = table.picked === label ? null : label;
  restartTables("pairs");
  if (table.picked !== null) byId("picked").scrollIntoView({ block: "nearest" });
}

views.push(showTables);
byId("unpick").onclick = () => pick(null);
byId("search").oninput = () => {
  table.picked = null;
  restartTables("classes", "pairs");
};
for (const button of document.querySelectorAll("[data-sort]")) {
  button.onclick = () => {
    table.direction = table.sort === button.dataset.sort ? -table.direction : 1;
    table.sort = button.dataset.sort;
    restartTables("classes");
  };
}
for (const id of ["classes", "pairs"]) {
  byId(`${id}-more`).onclick = () => {
    table[id] += ROWS;
    showTables();
  };
}
// After Back, a browser may fill the search box in again without an input event.
addEventListener("pageshow", () => setTimeout(() => current && showTables()));
addEventListener("beforeprint", () => {
  table.classes = size;
  showClasses();
});
addEventListener("afterprint", () => restartTables("classes"));
