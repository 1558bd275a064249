// The screen's size from a bank card, and the eye's distance from the blind spot (Li et al. 2020).

const CARD_WIDTH_CM = 8.56; // ISO/IEC 7810 ID-1
const CARD_HEIGHT_CM = 5.398;
const CARD_SLIDER = { min: 150, max: 900, value: 324 }; // CSS pixels; 324 is a card at 96 an inch
const BLIND_SPOT_RADIANS = (13.5 * Math.PI) / 180;
const SWEEPS = 5;
const DOT_START_CM = 3;
const DOT_CM_PER_SECOND = 2.5; // slow, because a reaction's delay adds to the distance
const NEAREST_CM = 20;
const FARTHEST_CM = 150;
const WIDEST_SPREAD = 1.3; // the second longest sweep over the second shortest

// Returns device pixels a centimetre, which page zoom does not change; null if skipped.
function measureCard(panel) {
  const card = element("div", { className: "jnd-card" }, "bank card");
  const slider = element("input", {
    type: "range",
    ...CARD_SLIDER,
    ariaLabel: "Width of the card",
  });
  const hint = hintLine();
  let wasAdjusted = false;
  const drawCard = () => {
    card.style.width = `${slider.valueAsNumber}px`;
    card.style.height = `${(slider.valueAsNumber * CARD_HEIGHT_CM) / CARD_WIDTH_CM}px`;
  };
  const adjustBy = (pixels) => {
    wasAdjusted = true;
    slider.valueAsNumber += pixels;
    drawCard();
  };
  slider.oninput = () => adjustBy(0);
  drawCard();
  panel.show(
    "card",
    panel.heading("Your screen"),
    element(
      "div",
      {},
      "Hold a bank card against the screen. Move the slider, or press ← and →, until the blue " +
        "one is as wide.",
    ),
    controls(slider, mainButton("done", "They match"), button("skip", "I have no card")),
    card,
    hint,
  );
  return new Promise((done) => {
    panel.onAction = (action) => {
      if (action === "left") adjustBy(-1);
      if (action === "right") adjustBy(1);
      if (action === "skip") done(null);
      if (action !== "done") return;
      // Otherwise a stray Enter would pass the starting size off as a measurement.
      if (wasAdjusted) done((slider.valueAsNumber * devicePixelRatio) / CARD_WIDTH_CM);
      else hint.textContent = "Adjust the blue card first.";
    };
  });
}

// One pass of the dot. Returns the eye's distance in centimetres; null if the dot never vanished.
async function sweep(panel, cssPixelsPerCm, number) {
  const dot = element("div", { className: "jnd-dot" });
  const square = element("div", { className: "jnd-square" });
  panel.show(
    "blind-spot",
    panel.heading(`Pass ${number} of ${SWEEPS}`),
    element("div", { className: "jnd-track" }, dot, square),
    hintLine("Right eye covered, look at the square. Press Space when the dot vanishes."),
    controls(button("space", "It vanished")),
  );
  let vanished = false;
  panel.next("space").then(() => {
    vanished = true;
  });
  const started = performance.now();
  let offsetCm = DOT_START_CM;
  while (!vanished) {
    const seconds = (performance.now() - started) / 1000;
    offsetCm = DOT_START_CM + DOT_CM_PER_SECOND * seconds;
    if (offsetCm * cssPixelsPerCm > square.offsetLeft) return null;
    dot.style.transform = `translateX(${-offsetCm * cssPixelsPerCm}px)`;
    await nextFrame();
  }
  return offsetCm / Math.tan(BLIND_SPOT_RADIANS);
}

// Returns `{ distanceCm }`, or `{ fault }` to tell the participant.
async function sweepSeveralTimes(panel, pixelsPerCm) {
  const distances = [];
  for (let number = 1; number <= SWEEPS; number++) {
    const distance = await sweep(panel, pixelsPerCm / devicePixelRatio, number);
    if (distance === null) {
      const advice = "Widen the window or sit closer, and look only at the square.";
      return { fault: `The dot reached the edge. ${advice}` };
    }
    distances.push(distance);
  }
  distances.sort((a, b) => a - b);
  const median = distances[Math.floor(SWEEPS / 2)];
  const spread = distances.at(-2) / distances[1];
  if (median < NEAREST_CM || median > FARTHEST_CM || spread > WIDEST_SPREAD) {
    return { fault: "That gave no clear distance. Please try again." };
  }
  return { distanceCm: Math.round(10 * median) / 10 };
}

// Returns centimetres; null if skipped.
async function measureDistance(panel, pixelsPerCm) {
  let complaint = [];
  while (true) {
    panel.showText(
      "distance",
      "How far away do you sit?",
      ...complaint,
      ...paragraphs(
        "Sit as you will for the whole study. Cover your right eye, and keep your left eye on " +
          "the black square.",
        "A red dot moves away to the left. Do not follow it. Press Space the moment it vanishes. " +
          `This is done ${SWEEPS} times.`,
      ),
      mainButton("start", "Start"),
      button("skip", "I cannot do this"),
    );
    if ((await panel.next("start", "skip")) === "skip") return null;
    const { distanceCm, fault } = await sweepSeveralTimes(panel, pixelsPerCm);
    if (!fault) return distanceCm;
    complaint = paragraphs(element("strong", {}, fault));
  }
}

// Notes each step as it is done, so that a reload repeats none. Somebody who skips a step takes
// part unmeasured, and their answers say so.
async function measureScreen(panel, backend) {
  const pixelsPerCm = backend.notes.card ?? (await measureCard(panel));
  backend.note({ card: pixelsPerCm });
  if (pixelsPerCm === null) return null;
  const distanceCm = backend.config.distance_cm ?? (await measureDistance(panel, pixelsPerCm));
  if (distanceCm === null) return null;
  return { pixels_per_cm: pixelsPerCm, distance_cm: distanceCm };
}
