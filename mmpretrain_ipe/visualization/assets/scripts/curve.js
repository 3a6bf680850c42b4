// The curve of misses against false alarms for the class or group in focus. A click sets a target.
const curve = byId("curve");
const CURVE = { left: 44, right: 14, top: 26, bottom: 232, height: 272 };
let points = [];
let nearestTo = () => undefined;

/** Round marks for an axis that is spaced by the square root. */
function marks(most, pixels) {
  const found = [0];
  for (let power = 1; power <= most; power *= 10) {
    for (const value of [power, 2 * power, 5 * power].filter((value) => value <= most)) {
      const apart = Math.sqrt(value / most) - Math.sqrt(found.at(-1) / most);
      if (apart * pixels > 34) found.push(value);
    }
  }
  return found;
}

/**
 * The target that leads to a point, as its kind and a percentage. A target only ever sets a limit,
 * so a point with fewer false alarms than the balanced preference has needs a limit on those.
 */
function targetAt([alarms, missed]) {
  const { members, false_alarms: usual } = effectOf(baseline);
  if (alarms < usual) {
    // No number of images can promise none at all.
    return ["false_alarms", +((100 * Math.max(alarms, 0.5)) / (wish.images - members)).toPrecision(2)];
  }
  const steps = members > 200 ? 10 : 1;
  const recall = Math.floor((100 * steps * (members - missed)) / members) / steps;
  return ["recall", Math.min(Math.max(recall, 1), 100 - 1 / steps)];
}

const isTarget = ({ kind, classes = [] }) =>
  ["recall", "precision", "false_alarms"].includes(kind) &&
  same([...classes].sort(), focus.labels.map((label) => data.classes[label]).sort());

const targets = () => (wish.rules.rules ?? []).filter((rule) => isTarget(rule) && rule.kind !== "precision");

function drawCurve() {
  const right = fitChart(curve, CURVE.height) - CURVE.right;
  const now = effectOf(wish);
  const others = [baseline, ...recent].filter((other) => other !== wish).map(effectOf);
  const mostAlarms = Math.max(1, ...points.map(([alarms]) => alarms), ...[now, ...others].map((e) => e.false_alarms));
  // The few alarms and the few misses that matter would crowd into a corner of plain axes.
  const x = (alarms) => CURVE.left + (right - CURVE.left) * Math.sqrt(alarms / mostAlarms);
  const y = (missed) => CURVE.bottom - (CURVE.bottom - CURVE.top) * Math.sqrt(missed / Math.max(1, now.members));
  const across = (missed) => ({ x1: CURVE.left, x2: right, y1: y(missed), y2: y(missed) });
  const upright = (alarms) => ({ x1: x(alarms), x2: x(alarms), y1: CURVE.top, y2: CURVE.bottom });
  const label = (px, py, text, kind) => {
    const flip = px > (CURVE.left + right) / 2;
    const place = { x: px + (flip ? -10 : 10), y: py - 10, "text-anchor": flip ? "end" : "start" };
    return svg("text", { ...place, class: kind }, text);
  };

  const parts = [
    svg("text", { x: 2, y: 11 }, "Missed"),
    svg("text", { x: right, y: CURVE.height - 4, "text-anchor": "end" }, "False alarms"),
  ];
  for (const value of marks(now.members, CURVE.bottom - CURVE.top)) {
    const place = { x: CURVE.left - 8, y: y(value) + 4, "text-anchor": "end" };
    parts.push(svg("line", { ...across(value), class: "grid" }), svg("text", place, count(value)));
  }
  for (const value of marks(mostAlarms, right - CURVE.left)) {
    const place = { x: x(value), y: CURVE.bottom + 18, "text-anchor": "middle" };
    parts.push(svg("line", { ...upright(value), class: "grid" }), svg("text", place, count(value)));
  }
  const places = points.map(([alarms, missed]) => [x(alarms), y(missed)]);
  const look = { fill: "none", stroke: "var(--accent)", "stroke-width": 2.5, "stroke-linejoin": "round" };
  const stairs = places.flatMap(([px, py], i) => [[px, (places[i - 1] ?? [px, py])[1]], [px, py]]);
  parts.push(svg("polyline", { points: stairs.join(" "), ...look }));
  for (const { kind, value } of targets()) {
    const level = across(now.members * (1 - value));
    const limit = upright(Math.min(mostAlarms, (wish.images - now.members) * value));
    const place = kind === "recall" ? { x: right, y: level.y1 - 5 } : { x: limit.x1 + 18, y: CURVE.top - 5 };
    parts.push(
      svg("line", { ...(kind === "recall" ? level : limit), stroke: "var(--good)", "stroke-dasharray": "5 4" }),
      svg("text", { ...place, "text-anchor": "end", class: "hint" }, "target"),
    );
  }
  const dot = (effect) => ({ cx: x(effect.false_alarms), cy: y(effect.missed) });
  parts.push(
    ...others.map((other) => svg("circle", { ...dot(other), r: 4, fill: "white", stroke: "var(--muted)", "stroke-width": 1.5 })),
    svg("circle", { id: "point", ...dot(now), r: 7, fill: "var(--ink)", stroke: "white", "stroke-width": 2 }),
    label(dot(now).cx, dot(now).cy, "now", "now"),
  );
  if (!now.members) parts.push(label(CURVE.left, CURVE.bottom / 2, "There is no image of it to judge by.", "now"));
  const hint = svg("g", {});
  curve.replaceChildren(...parts, hint);

  nearestTo = (event) => {
    const pointer = pointIn(curve, event);
    const distances = places.map(([px, py]) => Math.hypot(px - pointer.x, py - pointer.y));
    return points[distances.indexOf(Math.min(...distances))];
  };
  curve.onpointerleave = () => hint.replaceChildren();
  curve.onpointermove = (event) => {
    const point = event.pointerType === "mouse" && nearestTo(event);
    if (!point) return;
    const [px, py] = [x(point[0]), y(point[1])];
    const text = `${count(point[1])} missed, ${plural(point[0], "false alarm")}`;
    hint.replaceChildren(svg("circle", { cx: px, cy: py, r: 5, fill: "var(--accent)" }), label(px, py, text, "now"));
  };
}

const fetchCurve = latestOnly(() => call("page/curve", { preference: wish.preference, labels: focus.labels }));

async function showCurve() {
  const { found, members } = effectOf(wish);
  const [target] = targets();
  const reached = Math.min(99, Math.max(1, Math.floor((100 * found) / members || 90)));
  byId("target-kind").value = target?.kind ?? "recall";
  byId("target").value = target ? +(100 * target.value).toPrecision(6) : reached;
  const fetched = await fetchCurve().catch((error) => void (byId("refusal").textContent = error.message));
  if (!fetched) return;
  points = fetched;
  drawCurve();
}

/** The target takes the place of the focus's own targets and weights. The rest of the wish stays. */
function aimAt(kind, share) {
  const { vector, class_mix: mix, class_weights: weights = {}, rules = [] } = wish.rules;
  const classes = focus.labels.map((label) => data.classes[label]);
  const otherRules = rules.filter((rule) => !isTarget(rule));
  const otherWeights = Object.entries(weights).filter(([name]) => !classes.includes(name));
  const preference = {
    vector,
    ...(mix ? { class_mix: mix } : { class_weights: Object.fromEntries(otherWeights) }),
    rules: [...otherRules, { kind, classes, value: +(share / 100).toPrecision(6) }],
  };
  const title = kind === "recall" ? `Find ${share}% of ${focus.name}` : `At most ${share}% false alarms for ${focus.name}`;
  const more = otherRules.length || otherWeights.length || mix || Math.max(...vector) > Math.min(...vector);
  ask(preference, title + (more ? ", the rest as before" : ""));
}

// A click is a whole tap, so a scroll that starts on the curve sets nothing.
curve.onclick = (event) => {
  const point = nearestTo(event);
  if (point) aimAt(...targetAt(point));
};
byId("aim").onsubmit = (event) => {
  event.preventDefault();
  aimAt(byId("target-kind").value, +byId("target").value);
};
wishViews.push(showCurve);
focusViews.push(showCurve);
new ResizeObserver(() => focus && drawCurve()).observe(curve.parentNode);
