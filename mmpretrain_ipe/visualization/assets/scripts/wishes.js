// Asking the server about a wish, its reading, and keeping it.
const BALANCED = "1,1,1";
const MOST_RECENT = 4;
// `wish` is the last one answered. While a slider is dragged, `current` runs ahead of it.
let wish;
let baseline;
let recent = [];
// Each is called when `wish` has changed, with whether only the labels of some images have.
const wishViews = [];

async function call(path, body) {
  const json = { body: JSON.stringify(body), headers: { "Content-Type": "application/json" } };
  const options = body === undefined ? {} : { method: "POST", ...(body instanceof FormData ? { body } : json) };
  const response = await fetch(path, options).catch(() => {
    throw new Error("The server does not answer. Check that it is still running.");
  });
  if (response.ok) return response.json();
  const { detail = `the server failed with status ${response.status}.` } = await response.json().catch(() => ({}));
  throw new Error(detail[0].toUpperCase() + detail.slice(1));
}

/** Make a function that calls the server, and gives nothing if it has been called again since. */
function latestOnly(action) {
  let calls = 0;
  return async (...values) => {
    const turn = ++calls;
    try {
      const answer = await action(...values);
      return turn === calls ? answer : undefined;
    } catch (error) {
      if (turn === calls) throw error;
    }
  };
}

/** Run an action, and put the message of its failure into an element. */
async function reporting(id, action) {
  byId(id).textContent = "";
  try {
    await action();
  } catch (error) {
    byId(id).textContent = error.message;
  }
}

async function fetchWish({ preference, title, kind }) {
  const answer = { ...(await call("page/wish", { preference })), preference, title, kind };
  return answer.changes ? unpack(answer) : answer;
}
const fetchLatestWish = latestOnly(fetchWish);
const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);

function adopt(answer, relabelled = false) {
  wish = answer;
  show(wish);
  for (const view of wishViews) view(relabelled);
}

/** Try a preference. One from a slider takes the place of the last one from a slider. */
const ask = (preference, title, kind) =>
  reporting("refusal", async () => {
    byId("steer").setAttribute("aria-busy", "true");
    const answer = await fetchLatestWish({ preference, title, kind }).catch((error) => {
      byId("steer").setAttribute("aria-busy", "false");
      if (wish) show(wish);
      throw new Error(`Not applied. ${error.message}`);
    });
    if (!answer) return;
    if (preference === BALANCED) baseline = Object.assign(answer, { title: "Balanced" });
    else {
      const known = recent.findIndex((old) => same(old.preference, preference));
      if (known >= 0) recent[known] = answer;
      else recent = [...recent.filter((old) => !kind || old.kind !== kind), answer].slice(-MOST_RECENT);
    }
    adopt(answer);
    byId("steer").setAttribute("aria-busy", "false");
  });

function showSummary() {
  const point = ([headline, detail]) => html("div", {}, html("dt", {}, headline), html("dd", {}, detail));
  byId("points").replaceChildren(...(data.points ?? []).map(point));
  byId("summary-under").textContent = data.has_default ? "under the model's default" : "";
  byId("corrections").hidden = !data.corrections;
  byId("corrections").textContent =
    `${plural(data.corrections, "corrected label")} in corrections.csv, beside the model. Train again to ` +
    "learn from them. The counts follow corrected test labels, and lean high if you checked only mistakes.";
}

/** Fetch all counts again, after a label or the default has changed. */
const fetchEverything = latestOnly(() =>
  Promise.all([call("page/data"), ...[baseline, ...recent].map(fetchWish)]),
);
async function refresh() {
  const [fresh, ...answers] = (await fetchEverything()) ?? [];
  if (!fresh) return;
  Object.assign(data, fresh);
  if (data.stops) unpackStops();
  for (const old of new Set([baseline, wish, ...recent])) {
    Object.assign(old, answers.find((answer) => same(answer.preference, old.preference)));
  }
  showSummary();
  adopt(wish, true);
}

wishViews.push((relabelled) => {
  const line = (text) => html("li", { class: text.startsWith(" ") && "rule" }, text.trim());
  const alike = ["No preference: a rare class counts as much as a frequent one."];
  const lines = wish === baseline ? alike : wish.reading;
  byId("reading").replaceChildren(...(lines.length ? lines : ["As the model was trained."]).map(line));
  byId("outlook").replaceChildren(...wish.outlook.map((text) => html("li", {}, text)));
  byId("save").disabled = wish.preference === null;
  if (!relabelled) byId("saved").textContent = "";
});

byId("ask").onsubmit = (event) => {
  event.preventDefault();
  const text = byId("sentence").value.trim();
  ask(text, text);
};

byId("save").onclick = () =>
  reporting("saved", async () => {
    const saved = wish;
    byId("saved").textContent = "Saving…";
    await call("page/default", { preference: saved === baseline ? null : saved.preference });
    recent = recent.filter((old) => old.preference !== null);
    await refresh();
    byId("saved").textContent =
      `Saved “${saved.title}” in the model. It now holds for every command and request without a preference.`;
  });

byId("download").onclick = () => {
  const href = URL.createObjectURL(new Blob([wish.rules_file], { type: "application/yaml" }));
  html("a", { href, download: "rules.yaml" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
};
