// Photos that are dropped on the page: their labels, probabilities, flags and heat maps.
const MOST_PHOTOS = 48;
// A heat map takes 37 passes of the backbone, so only the first few photos get one unasked.
const HEATED = 4;
let photos = [];
// One photo is sent at a time, which leaves room in the server's queue.
let sending = Promise.resolve();

const chance = (value) => (value > 0.995 ? ">99%" : value < 0.005 ? "<1%" : `${(100 * value).toFixed(0)}%`);
const flags = ({ needs_review: review, unfamiliar }) => [
  review ? html("span", { class: "flag" }, "needs review") : "",
  unfamiliar ? html("span", { class: "flag strange" }, "unfamiliar") : "",
];

/** An image whose pixels stay sharp squares if it has only a few. */
const photoElement = (src) =>
  html("img", { src, alt: "", onload: ({ target }) => target.classList.toggle("tiny", target.naturalWidth < 65) });

function drawPhoto(photo) {
  const { card, file, result } = photo;
  const name = html("bdi", { class: "file", title: file.name }, file.name);
  if (!result || result.error) {
    const text = result ? html("div", { class: "bad" }, `Not read: ${result.error}`) : "Looking…";
    return card.replaceChildren(html("div", { class: "facts" }, name, text));
  }
  const heated = photo.wantsHeat && photo.heat;
  const row = ([label, value]) =>
    html(
      "tr",
      {},
      html("td", { class: "name" }, bdi(data.classes[label])),
      html("td", { class: "bar", style: `--share: ${100 * value}%; --colour: var(--accent)` }, chance(value)),
    );
  const toggle = () => {
    photo.wantsHeat = !photo.wantsHeat;
    if (photo.wantsHeat && !photo.heat) send(photo, true);
    drawPhoto(photo);
  };
  const words = heated ? "Hide what decided" : photo.wantsHeat ? "Finding what decided…" : "Show what decided";
  replaceKeepingFocus(card, [
    html("div", { class: "frame" }, photoElement(result.photo), heated ? html("img", { class: "heat", src: photo.heat.picture, alt: "Heat map" }) : ""),
    html(
      "div",
      { class: "facts" },
      name,
      html("div", { class: "verdict" }, bdi(result.pred_class)),
      ...flags(result),
      html("table", {}, ...result.likeliest.map(row)),
      heated?.faint ? html("small", {}, "No one part decides this label.") : "",
    ),
    html("button", { class: "action", "data-key": "heat", onclick: toggle }, words),
  ]);
}

function send(photo, withHeat) {
  const { preference } = wish;
  sending = sending.then(async () => {
    const outdated = !photos.includes(photo) || !same(preference, wish.preference);
    if (outdated || (withHeat && (photo.heat || !photo.wantsHeat || photo.result?.error))) return;
    const form = new FormData();
    form.append("images", photo.file);
    form.append("preference", typeof preference === "object" && preference ? JSON.stringify(preference) : preference ?? "");
    const result = await call(`page/photo?heat=${withHeat}`, form).catch(({ message }) => ({ error: message }));
    photo.heat = result.heat ?? (result.pred_label === photo.result?.pred_label ? photo.heat : null);
    photo.result = result;
    drawPhoto(photo);
  });
}

/** All labels come first, and the slower heat maps after them. */
function sendAll(some) {
  for (const withHeat of [false, true]) for (const photo of some) send(photo, withHeat);
}

function addPhotos(files) {
  const excess = photos.length + files.length > MOST_PHOTOS;
  byId("photo-problem").textContent = excess
    ? `The page holds ${MOST_PHOTOS} photos at a time. Clear it or choose fewer, or use tools/predict.py.`
    : "";
  if (excess || !wish) return;
  const added = Array.from(files, (file, index) => ({ file, card: html("li", {}), wantsHeat: index < HEATED }));
  photos.push(...added);
  added.forEach(drawPhoto);
  byId("tried").prepend(...added.map(({ card }) => card));
  byId("heat-note").hidden = !photos.length;
  sendAll(added);
}

wishViews.push((relabelled) => relabelled || sendAll(photos));
byId("files").onchange = ({ target }) => {
  addPhotos(target.files);
  target.value = "";
};
byId("clear").onclick = () => {
  photos = [];
  byId("tried").replaceChildren();
  byId("photo-problem").textContent = "";
  byId("heat-note").hidden = true;
};
// A photo that misses the box would otherwise take the page's place.
document.ondragover = document.ondragleave = document.ondrop = (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  byId("drop").classList.toggle("over", event.type === "dragover");
  if (event.type !== "drop") return;
  addPhotos(event.dataTransfer.files);
  byId("photos").scrollIntoView({ block: "nearest" });
};
