// The sliders between frequent and rare classes, their chart, and the cards of scores.
const INK = "#1d2733";
const tilt = byId("tilt");
const middle = byId("middle");
const chart = byId("chart");
const PLOT = { left: 44, right: 20, top: 24, bottom: 236, height: 260 };
// A finger that has moved this far sideways is dragging, and not about to scroll.
const DRAG_PIXELS = 12;

const scoredGroups = () =>
  data.groups.filter(({ key }) => data.groups.length > 1 && key in balanced().scores);
const onSliders = () => current.option === stopAt(+tilt.value, +middle.value).option;

function showCards() {
  const [now, before] = [tally(current).correct, tally(balanced()).correct];
  const card = (key, title, colour, detail, counted) => {
    const value = current.scores[key];
    const range = current.intervals[key]?.map((end) => end.toFixed(0)).join(" to ");
    const more = now.reduce((sum, n, label) => sum + (counted?.(label) ? n - before[label] : 0), 0);
    const images = more ? `${count(Math.abs(more))} ${more > 0 ? "more" : "fewer"} right` : "";
    return html(
      "div",
      { class: "card", id: `score-${key}`, style: `--colour: ${colour}` },
      html("h3", {}, title),
      html("div", {}, html("b", {}, percent(value)), change(value - balanced().scores[key])),
      html("small", { class: `images ${more > 0 ? "good" : "bad"}` }, images),
      html("small", { class: "range" }, range ? `likely ${range}%` : ""),
      html("small", {}, detail),
    );
  };
  const groups = scoredGroups().map((group) => {
    const { key, name, colour, fewest, most } = group;
    const images = fewest === most ? count(most) : `${count(fewest)} to ${count(most)}`;
    const detail = `recall of ${plural(group.size, "class", "classes")} with ${images} training images`;
    return card(key, `${name} classes`, colour, detail, (label) => groupOf(label) === group);
  });
  byId("cards").replaceChildren(
    ...groups,
    card("balanced", "All classes", INK, "mean recall, where each class counts the same"),
    card("top1", "All images", "#566474", "accuracy, where each image counts the same", () => true),
  );
}

let stepWidth;

function showChart() {
  const right = fitChart(chart, PLOT.height) - PLOT.right;
  const lines = [...scoredGroups(), { key: "balanced", colour: INK }];
  const recalls = [...data.stops, current].flatMap((stop) => lines.map(({ key }) => stop.scores[key]));
  const floor = Math.min(90, 10 * Math.floor(Math.min(...recalls) / 10));
  const ceiling = Math.max(floor + 10, 10 * Math.ceil(Math.max(...recalls) / 10));
  stepWidth = (right - PLOT.left) / (data.tilts.length - 1);
  const x = (t) => PLOT.left + stepWidth * t;
  const y = (value) => PLOT.bottom - ((PLOT.bottom - PLOT.top) * (value - floor)) / (ceiling - floor);
  const across = (value) => ({ x1: PLOT.left, x2: right, y1: y(value), y2: y(value) });

  const parts = [svg("text", { x: 2, y: 11 }, "Recall")];
  for (let value = floor; value <= ceiling; value += ceiling - floor > 20 ? 10 : 5) {
    parts.push(
      svg("line", { ...across(value), class: "grid" }),
      svg("text", { x: PLOT.left - 8, y: y(value) + 4, "text-anchor": "end" }, `${value}%`),
    );
  }
  data.tilts.forEach((name, t) => {
    const place = { x: x(t), y: PLOT.bottom + 18, "text-anchor": "middle" };
    if (t % (stepWidth < 26 ? 4 : 2) === 0) parts.push(svg("text", place, name.split(" ").pop()));
  });
  const here = x(+tilt.value);
  parts.push(
    onSliders()
      ? svg("line", { x1: here, x2: here, y1: PLOT.top, y2: PLOT.bottom, stroke: "#9aa6b2" })
      : svg("text", { x: right, y: 11, "text-anchor": "end" }, "Dotted levels: your preference"),
  );
  for (const { key, colour } of lines) {
    const points = data.tilts.map((_, t) => [x(t), y(stopAt(t, +middle.value).scores[key])]);
    const dashes = key === "balanced" ? "5 4" : "none";
    const look = { fill: "none", stroke: colour, "stroke-width": 2, "stroke-dasharray": dashes };
    const value = current.scores[key];
    parts.push(
      svg("polyline", { points: points.join(" "), ...look }),
      // A given preference can name classes, so it has a level but no place on the axis.
      onSliders()
        ? svg("circle", { cx: here, cy: y(value), r: 5, fill: colour, stroke: "white" })
        : svg("line", { ...across(value), stroke: colour, "stroke-dasharray": "1.5 3" }),
    );
  }
  chart.replaceChildren(...parts);
}

views.push(() => {
  if (!onSliders()) {
    const index = data.stops.findIndex((stop) => stop.option === current.option);
    const stops = data.tilts.length;
    tilt.value = index < 0 ? centre.tilt : index % stops;
    middle.value = index < 0 ? centre.middle : Math.floor(index / stops);
  }
  const stop = stopAt(+tilt.value, +middle.value);
  tilt.setAttribute("aria-valuetext", stop.title);
  byId("position").replaceChildren(bdi(onSliders() ? stop.title : "As you gave it"));
  byId("slider-trade").textContent = current.trade;
  showCards();
  showChart();
});

/** Is told when the sliders have come to rest. The served page then asks for the rest. */
let onSettled = () => {};

function slideTo(t, m = middle.value) {
  [tilt.value, middle.value] = [t, m];
  show(stopAt(+tilt.value, +middle.value));
}

function settleAt(t, m) {
  slideTo(t, m);
  onSettled();
}

const tiltUnder = (event) => Math.round((pointIn(chart, event).x - PLOT.left) / stepWidth);

// The gesture under way on the chart or a slider. A touch counts only once it is no scroll.
let gesture = null;
for (const control of [chart, tilt, middle]) {
  control.onpointerdown = (event) => {
    if (event.button !== 0) return;
    const sure = event.pointerType === "mouse";
    gesture = { x: event.clientX, before: [tilt.value, middle.value], sure, scrolling: false };
    if (control === chart) chart.setPointerCapture(event.pointerId);
    control.onpointermove(event);
  };
  control.onpointermove = (event) => {
    if (!gesture || gesture.scrolling) return;
    gesture.sure ||= Math.abs(event.clientX - gesture.x) > DRAG_PIXELS;
    if (gesture.sure && control === chart) slideTo(tiltUnder(event));
  };
  control.onpointerup = (event) => {
    if (!gesture) return;
    const moved = tilt.value !== gesture.before[0] || middle.value !== gesture.before[1];
    gesture = null;
    if (control === chart || moved) settleAt(control === chart ? tiltUnder(event) : tilt.value);
  };
  // The browser takes a touch over for scrolling, by when it may have moved a slider's thumb.
  control.onpointercancel = () => {
    if (!gesture) return;
    gesture.scrolling = true;
    [tilt.value, middle.value] = gesture.before;
    if (gesture.sure) settleAt(...gesture.before);
  };
  control.onkeydown = () => (gesture = null);
}
addEventListener("touchend", () => gesture?.scrolling && setTimeout(() => (gesture = null)));

tilt.oninput = middle.oninput = () => {
  if (!gesture) settleAt(tilt.value);
  else if (gesture.scrolling) [tilt.value, middle.value] = gesture.before;
  else if (gesture.sure) slideTo(tilt.value);
};
byId("reset").onclick = () => settleAt(centre.tilt, centre.middle);
new ResizeObserver(() => current && showChart()).observe(chart.parentNode);
