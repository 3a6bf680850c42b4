// What Python has worked out, and the outcome that the page shows.
const data = JSON.parse(byId("data").textContent);
const size = data.classes.length;

// Each part of the page adds a function to `views`, which draws it from `current`.
const views = [];
let current;

function show(outcome) {
  current = outcome;
  for (const node of document.querySelectorAll(".under")) node.replaceChildren(bdi(outcome.title));
  for (const view of views) view();
}
