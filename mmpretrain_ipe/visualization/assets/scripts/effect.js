// What a wish does to the class or group in focus, in counts, and the latest wishes side by side.
const everyLabel = data.classes.map((_, label) => label);
/** The class or group in focus: its `name` and its `labels`. */
let focus;
let choices = [];
// Each is called when the focus has changed under the same wish.
const focusViews = [];
/** Shows the images behind a count, if the server has them. */
let onCount = null;

function nameOf(labels) {
  const names = labels.slice(0, 3).map((label) => data.classes[label]);
  return labels.length > 3 ? `${names.join(", ")} and ${count(labels.length - 3)} more` : names.join(" or ");
}

function namedGroups() {
  const members = new Map();
  for (const [label, names] of Object.entries(data.other_names)) {
    for (const name of names) members.set(name, [...(members.get(name) ?? []), +label]);
  }
  return Array.from(members, ([name, labels]) => ({ name, labels }));
}
const byCount = data.groups.map((group) => ({
  name: `the ${group.name.toLowerCase()} classes`,
  labels: everyLabel.filter((label) => data.train[label] >= group.fewest && data.train[label] <= group.most),
}));
const isGroup = ({ labels }) => labels.length > 1 && labels.length < size;
const groups = [...namedGroups(), ...byCount].filter(isGroup);
const singles = everyLabel
  .map((label) => ({ name: data.classes[label], labels: [label] }))
  .sort((a, b) => collator.compare(a.name, b.name));

/** The class that is missed most often for its size, which most users look at first. */
function weakest() {
  const { correct } = tally(balanced());
  const missed = (label) => (data.test[label] - correct[label]) / (data.test[label] + 2);
  return everyLabel.reduce((worst, label) => (missed(label) > missed(worst) ? label : worst));
}

function chooseFocus(labels) {
  const known = () => choices.findIndex((choice) => same(choice.labels, labels));
  if (known() < 0) {
    const named = labels.length > 1 && !groups.some((group) => same(group.labels, labels));
    if (named) groups.unshift({ name: nameOf(labels), labels });
    choices = [...groups, ...singles];
    const options = (from, to) => choices.slice(from, to).map(({ name }, i) => new Option(name, from + i));
    byId("focus").replaceChildren(
      groups.length ? html("optgroup", { label: "Groups" }, ...options(0, groups.length)) : "",
      html("optgroup", { label: "Classes" }, ...options(groups.length)),
    );
  }
  byId("focus").value = known();
  focus = choices[known()];
}

/** A label anywhere in the set counts as found. */
function effectOn(labels, outcome) {
  const inside = new Set(labels);
  const effect = { missed: 0, false_alarms: 0, review: outcome.review, wrong: outcome.images - outcome.right };
  for (const [truth, taken, images] of pairsOf(outcome)) {
    if (inside.has(truth) !== inside.has(taken)) effect[inside.has(truth) ? "missed" : "false_alarms"] += images;
  }
  const members = labels.reduce((sum, label) => sum + data.test[label], 0);
  return { ...effect, members, found: members - effect.missed };
}

const effectOf = (outcome) => effectOn(focus.labels, outcome);

/** Targets are set on held-out images. Say where these images fall short of one. */
function showShortfalls() {
  const lines = (wish.rules.rules ?? []).flatMap(({ kind, classes, value }) => {
    if (!["recall", "precision", "false_alarms"].includes(kind)) return [];
    const labels = classes.map((name) => data.classes.indexOf(name));
    const { found, members, false_alarms: alarms } = effectOn(labels, wish);
    const [part, whole, words] = {
      recall: [found, members, "images are found"],
      precision: [found, found + alarms, "labels are right"],
      false_alarms: [alarms, wish.images - members, "other images raise an alarm"],
    }[kind];
    const short = kind === "false_alarms" ? part / whole > value : part / whole < value;
    return short ? [`For “${nameOf(labels)}”, ${count(part)} of ${count(whole)} ${words} (${percent((100 * part) / whole)}).`] : [];
  });
  byId("shortfall").hidden = !lines.length;
  byId("shortfall").textContent =
    `Before any review, these images fall short of the target. ${lines.join(" ")} A small gap can be ` +
    "chance. A large one means that they are harder than the images on which the target was set.";
}

function showTiles() {
  const [now, before] = [effectOf(wish), effectOf(baseline)];
  const tile = (key, title, colour, good, of) => {
    const opens = onCount && key !== "found";
    const action = opens ? { onclick: () => onCount(key), title: "Show these images", "data-key": key } : {};
    return html(
      opens ? "button" : "div",
      { class: "card", id: `count-${key}`, style: `--colour: var(--${colour})`, ...action },
      html("span", { class: "title" }, title),
      html("span", { class: "amount" }, html("b", {}, count(now[key])), change(now[key] - before[key], 0, good)),
      html("small", {}, of),
    );
  };
  replaceKeepingFocus(byId("effect"), [
    tile("found", "Found", "good", 1, `of ${plural(now.members, "image")}`),
    tile("missed", "Missed", "bad", -1, `of ${plural(now.members, "image")}`),
    tile("false_alarms", "False alarms", "warn", -1, `of ${count(wish.images - now.members)} others`),
    tile("review", "Sent to review", "accent", -1, `of all ${count(wish.images)}`),
  ]);
  byId("trade").textContent = wish === baseline ? "" : wish.trade;
}

function showRecent() {
  const columns = [baseline, ...[...recent].reverse()];
  const effects = columns.map(effectOf);
  const look = (column) => ({ class: column === wish && "current" });
  const heading = (column) => {
    const action = { class: "link", onclick: () => ask(column.preference, column.title, column.kind) };
    return html("th", { ...look(column), scope: "col" }, html("button", action, bdi(column.title)));
  };
  const titles = { found: "Found", missed: "Missed", false_alarms: "False alarms", review: "Sent to review", wrong: "All mistakes" };
  const row = ([key, title]) =>
    html("tr", {}, html("th", { scope: "row" }, title), ...columns.map((c, i) => html("td", look(c), count(effects[i][key]))));
  byId("latest").hidden = !recent.length;
  const hadFocus = byId("recent").tHead?.contains(document.activeElement);
  byId("recent").replaceChildren(
    html("thead", {}, html("tr", {}, html("th", {}, bdi(focus.name)), ...columns.map(heading))),
    html("tbody", {}, ...Object.entries(titles).map(row)),
  );
  if (hadFocus) byId("recent").querySelector(".current button").focus({ preventScroll: true });
}

function showEffect() {
  showShortfalls();
  showTiles();
  showRecent();
}

wishViews.push((relabelled) => {
  const stays = focus && (relabelled || !wish.sets.length || wish.sets.some((set) => same(set, focus.labels)));
  if (!stays) chooseFocus(wish.sets[0] ?? [weakest()]);
  showEffect();
});
byId("focus").onchange = () => {
  focus = choices[byId("focus").value];
  showEffect();
  for (const view of focusViews) view();
};
onSettled = () => ask(current.value, current.title, "slider");
