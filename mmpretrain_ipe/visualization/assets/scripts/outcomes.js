// An outcome is what one preference does to the scored images. Python works each one out.

/** Give an outcome its confusions, which arrive as changes to those of an earlier one. */
function unpack(outcome, earlier) {
  const confusions = new Map(earlier?.confusions);
  for (const [truth, taken, more] of outcome.changes) {
    const key = truth * size + taken;
    const images = (confusions.get(key) ?? 0) + more;
    if (images) confusions.set(key, images);
    else confusions.delete(key);
  }
  return Object.assign(outcome, { confusions });
}

function unpackStops() {
  data.stops.forEach((stop, index) => unpack(stop, data.stops[index - 1]));
  if (data.given) unpack(data.given);
}

const pairsOf = (outcome) =>
  Array.from(outcome.confusions, ([key, images]) => [Math.floor(key / size), key % size, images]);

/** For each class, the images that are labelled right and the labels that name it. */
function tally(outcome) {
  const [correct, predicted] = [[...data.test], [...data.test]];
  for (const [truth, taken, images] of pairsOf(outcome)) {
    correct[truth] -= images;
    predicted[truth] -= images;
    predicted[taken] += images;
  }
  return { correct, predicted };
}

const centre = { tilt: (data.tilts.length - 1) / 2, middle: data.middles.indexOf(1) };
const stopAt = (tilt, middle) => data.stops[middle * data.tilts.length + tilt];
const balanced = () => stopAt(centre.tilt, centre.middle);
const groupOf = (label) => data.groups.find((group) => data.train[label] >= group.fewest);
