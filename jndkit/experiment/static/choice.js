// Forced choice: the original stands between two pictures, of which one was changed.

const SIDES = ["left", "right"];
const STEPS_DB = [5, 2, 1.5, 1];
const STEPS_UP = 3;
const PRACTICE_SCALES = [64, 40, 24, 16];

// The staircase of `jndkit/experiment/staircase.py`, for pages that have no server to run it.
function nextScale(outcomes, limit) {
  const rangeDb = 20 * Math.log10(limit);
  let belowEndDb = 0;
  let errors = 0;
  for (const correct of outcomes) {
    if (!correct) errors += 1;
    const step = STEPS_DB[Math.min(errors, STEPS_DB.length - 1)];
    if (correct) belowEndDb = Math.min(belowEndDb + step, rangeDb);
    else belowEndDb = Math.max(belowEndDb - STEPS_UP * step, 0);
  }
  return Math.max(1, Math.floor(limit * 10 ** (-belowEndDb / 20) + 0.5));
}

function drawChoice(ray, scale) {
  const [randomByte] = crypto.getRandomValues(new Uint8Array(1));
  const changed = SIDES[randomByte % 2];
  const original = ray.at(0);
  const pictures = { original, left: original, right: original };
  pictures[changed] = ray.at(scale);
  return { pictures, changed };
}

// What a server would do: it draws a trial, and makes a table's row of the answer. The changed side
// is kept here, and never in the page.
class LocalTrials {
  // `due` has the image, the direction, and a `scale` or else the `limit` of its staircase.
  async pictures(due, packedRay, earlierRows) {
    const outcomes = earlierRows
      .filter((row) => row.image === due.image && row.direction === due.direction)
      .map((row) => row.correct);
    const scale = due.scale ?? nextScale(outcomes, due.limit);
    const { pictures, changed } = drawChoice(await unpackRay(packedRay), scale);
    this.shown = { scale, changed };
    return pictures;
  }

  row(due, trial, answer) {
    const row = { image: due.image, direction: due.direction };
    if ("chosen" in answer) {
      row.scale = this.shown.scale;
      row.correct = answer.chosen === this.shown.changed;
      row.changed = this.shown.changed;
    }
    return { ...row, ...answer, trial, answered_at: new Date().toISOString() };
  }
}

function figureOf(picture, caption) {
  return element("div", { className: "jnd-figure" }, canvasOf(picture), controls(caption));
}

// The three pictures appear together and stay still, so nothing can be compared by flicker.
async function choose(panel, pictures, { screenName, heading }) {
  const row = element(
    "div",
    { className: "jnd-row" },
    figureOf(pictures.left, button("left", "← This one")),
    figureOf(pictures.original, element("span", { className: "jnd-label" }, "Original")),
    figureOf(pictures.right, button("right", "This one →")),
  );
  const hint = hintLine("Which picture differs from the original? If you cannot tell, guess.");
  panel.show(screenName, panel.heading(heading), row, hint);
  const started = performance.now();
  // No eye is this fast, but the second half of a double click is.
  panel.setBusy(true);
  await sleep(panel.display.config.pause_ms / 2);
  panel.setBusy(false);
  const chosen = await panel.next(...SIDES);
  return {
    chosen,
    duration_ms: Math.round(performance.now() - started),
    ...panel.display.conditions(pictures.original),
  };
}

// The pictures stay, so that the participant can look for what they missed.
async function giveFeedback(panel, chosen, changed) {
  const verdict = chosen === changed ? "Correct" : "Wrong";
  const text = element("strong", {}, `${verdict}: the ${changed} picture has a changed square. `);
  panel.stage.querySelector(".jnd-hint").replaceChildren(text, mainButton("next", "Next"));
  panel.stage.querySelector(`[name=${changed}]`).classList.add("jnd-changed");
  panel.root.dataset.screen = "feedback";
  panel.focus();
  await panel.next("next");
}

const forcedChoiceTask = {
  load(backend, trial) {
    return backend.pictures(trial);
  },

  async trial(panel, pictures, heading) {
    const answer = await choose(panel, pictures, { screenName: "trial", heading });
    panel.show("loading");
    return answer;
  },

  // Returns what to say before the trials.
  async practise(panel, ray) {
    const count = PRACTICE_SCALES.length;
    let correct = 0;
    for (const [index, scale] of PRACTICE_SCALES.entries()) {
      const { pictures, changed } = drawChoice(ray, scale);
      const heading = `Practice ${index + 1} of ${count}`;
      const { chosen } = await choose(panel, pictures, { screenName: "practice", heading });
      if (chosen === changed) correct += 1;
      await giveFeedback(panel, chosen, changed);
      panel.show("loading");
      await sleep(panel.display.config.pause_ms);
    }
    return [
      `You had ${correct} of ${count} correct. From now on you are not told.`,
      "A change may be tiny, and anywhere in the picture. Many trials are meant to be too hard: " +
        "then guess.",
    ];
  },
};
