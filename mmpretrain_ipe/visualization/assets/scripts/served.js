// Starts the served page.
function showExamples() {
  const rarest = data.train.lastIndexOf(Math.min(...data.train));
  const name = data.classes[data.stops ? weakest() : rarest];
  const examples = [`Never miss ${name}`, `Catch 80% of ${name}`, `Fewer false alarms for ${name}`, "Send at most 10% to a person"];
  byId("sentence").placeholder = "Type a wish in plain words";
  const button = (text) => html("button", { onclick: () => ask((byId("sentence").value = text), text) }, text);
  byId("examples").replaceChildren(...examples.map(button));
}

if (data.stops) unpackStops();
showSummary();
showExamples();
reporting("refusal", async () => {
  baseline = await fetchWish({ preference: BALANCED, title: "Balanced" });
  adopt(baseline);
  if (data.has_default) await ask(null, "The model's default");
});
