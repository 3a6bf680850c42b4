// The pictures behind a count, and correcting their labels.
const viewer = byId("viewer");
const gallery = { kind: data.test_images ? "mistakes" : "suspects", pair: null, shown: [] };

/** Each kind of picture that the server has: its button's title, and what is said of it. */
function kinds() {
  const name = data.test_images && focus.name;
  const pair = gallery.pair?.map((label) => data.classes[label]);
  return {
    mistakes: data.test_images && ["Worst mistakes", "Test images that get a wrong label, the surest mistakes first."],
    missed: data.test_images && ["Missed", `Test images of “${name}” that get another label.`],
    false_alarms: data.test_images && ["False alarms", `Other test images that are taken for “${name}”.`],
    pair: pair && [`${pair[0]} → ${pair[1]}`, `Test images of “${pair[0]}” that are taken for “${pair[1]}”.`],
    review: data.test_images && ["Sent to review", "Test images that would go to a person, the least sure first."],
    unfamiliar: data.unfamiliar && ["Unfamiliar", "Test images that are unlike all training images."],
    suspects: data.suspects && ["Suspect labels", "Training images whose label the model doubts, the most doubtful first."],
    corrected: data.corrections && ["Corrected", "Images whose label has been corrected."],
  };
}

function showKinds() {
  const button = ([kind, [title]]) => {
    const look = { "data-key": kind, "aria-pressed": `${kind === gallery.kind}` };
    return html("button", { ...look, onclick: () => showPictures(kind) }, bdi(title));
  };
  replaceKeepingFocus(byId("kinds"), Object.entries(kinds()).filter(([, words]) => words).map(button));
}

const fetchPictures = latestOnly(() =>
  call("page/pictures", {
    preference: wish.preference,
    kind: gallery.kind,
    labels: gallery.kind === "pair" ? gallery.pair : data.test_images ? focus.labels : [],
    shown: gallery.shown,
  }),
);

const addPictures = () =>
  reporting("picture-problem", async () => {
    const answer = await fetchPictures();
    if (!answer) return;
    if (!gallery.shown.length) byId("gallery").replaceChildren();
    byId("gallery").append(...answer.pictures.map(pictureCard));
    gallery.shown.push(...answer.pictures.map(({ number }) => number));
    const total = gallery.shown.length + answer.left;
    byId("about").textContent = `${kinds()[gallery.kind][1]} There ${total === 1 ? "is" : "are"} ${total ? count(total) : "none"}.`;
    byId("pictures-more").hidden = !answer.left;
    byId("pictures-more").textContent = `Show more (${count(answer.left)} left)`;
  });

function showPictures(kind = gallery.kind) {
  const offered = kinds();
  gallery.kind = offered[kind] ? kind : Object.keys(offered).find((other) => offered[other]);
  gallery.shown = [];
  showKinds();
  return addPictures();
}

async function goToPictures(kind) {
  await showPictures(kind);
  byId("pictures").scrollIntoView();
  byId("kinds").querySelector("[aria-pressed=true]").focus({ preventScroll: true });
}

function pictureFacts(picture) {
  const { label, was, predicted, probability } = picture;
  return [
    html("div", {}, was === null ? "Labelled " : "Corrected to ", html("b", {}, bdi(label))),
    html("div", {}, "Model: ", html("b", {}, bdi(predicted)), ` (${chance(probability)})`),
    ...flags(picture),
  ];
}

function pictureCard(picture) {
  const facts = html("div", { class: "facts" });
  const action = html("button", { class: "action" });
  const card = html(
    "li",
    {},
    html(
      "button",
      { class: "frame", "aria-label": `Enlarge or relabel ${picture.name}`, onclick: () => enlarge(picture, relabel) },
      photoElement(`page/pictures/${picture.number}`),
    ),
    facts,
    action,
  );
  const relabel = (name) =>
    reporting("picture-problem", async () => {
      Object.assign(picture, await call(`page/pictures/${picture.number}/label/${data.classes.indexOf(name)}`, {}));
      draw();
      await refresh();
    });
  function draw() {
    const { label, was, predicted, name } = picture;
    const undo = data.classes.includes(was);
    card.className = was === null ? "" : "corrected";
    facts.replaceChildren(html("bdi", { class: "file", title: name }, name), ...pictureFacts(picture));
    action.replaceChildren(...(undo ? ["Undo"] : label === predicted ? ["Relabel…"] : ["Relabel as ", bdi(predicted)]));
    action.onclick = () => (undo ? relabel(was) : label === predicted ? enlarge(picture, relabel) : relabel(predicted));
  }
  draw();
  return card;
}

function enlarge(picture, relabel) {
  const choice = byId("viewer-label");
  if (!choice.length) choice.append(...[...data.classes].sort(collator.compare).map((name) => new Option(name, name)));
  choice.value = picture.label;
  byId("viewer-name").textContent = picture.name;
  byId("viewer-image").replaceWith(fill(photoElement(`page/pictures/${picture.number}?large=true`), { id: "viewer-image" }, []));
  byId("viewer-facts").replaceChildren(...pictureFacts(picture));
  byId("viewer-form").onsubmit = ({ submitter }) => {
    if (submitter.value === "save" && choice.value !== picture.label) relabel(choice.value);
  };
  viewer.showModal();
}

// After a correction the pictures stay, so that it can be undone.
wishViews.push((relabelled) => (relabelled ? showKinds() : showPictures()));
byId("pictures-more").onclick = addPictures;
if (data.test_images) {
  focusViews.push(() => ["missed", "false_alarms"].includes(gallery.kind) && showPictures());
  onCount = goToPictures;
  onPair = (...pair) => {
    gallery.pair = pair;
    goToPictures("pair");
  };
}
