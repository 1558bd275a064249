// The method of adjustment of Sen et al. (2020, section 3): step along a ray until a change shows.

const LONGEST_PATH = 20000; // steps; the server takes no more
const MOUSE_HOLD_MS = 400; // before a held mouse button starts to repeat
const MOUSE_REPEAT_MS = 20;
const STEP_BACK =
  "Gone past the first sign of a change? Step back with ← until it is gone, then forward with →.";

// A button that repeats while the mouse holds it, as a held key does.
function repeatingButton(panel, action, label) {
  const node = button(action, label);
  let timer = 0;
  let hasRepeated = false;
  const repeat = () => {
    hasRepeated = true;
    panel.act(action, { held: true });
    if (node.isConnected) timer = setTimeout(repeat, MOUSE_REPEAT_MS);
  };
  node.onpointerdown = (event) => {
    clearTimeout(timer);
    hasRepeated = false;
    if (event.button === 0) timer = setTimeout(repeat, MOUSE_HOLD_MS);
  };
  for (const type of ["pointerup", "pointerleave", "pointercancel"]) {
    node.addEventListener(type, () => clearTimeout(timer));
  }
  node.onclick = (event) => {
    const endsAHold = hasRepeated && event.detail > 0;
    if (!endsAHold) panel.act(action);
  };
  return node;
}

// One trial. `answered` resolves to its answer.
class Adjustment {
  scale = 0;
  largest = 0;
  path = [[0, 0]]; // milliseconds and scale, for each step shown
  busy = false;
  blank = false;
  waitingStep = null;
  giveUpAsked = false;

  constructor(panel, ray, { screenName, heading }) {
    this.panel = panel;
    this.ray = ray;
    this.config = panel.display.config;
    this.isPractice = screenName === "practice";
    this.canvas = canvasOf(ray.at(0));
    this.hint = hintLine(this.isPractice ? "Press → until you see a change." : "");
    const buttons = controls(
      button("original", "Back to the original"),
      repeatingButton(panel, "less", "← Less"),
      repeatingButton(panel, "more", "More →"),
      mainButton("submit", "I just see a change"),
      button("give-up", "Give up"),
    );
    panel.show(screenName, panel.heading(heading), this.canvas, buttons, this.hint);
    panel.onAction = (action, how) => this.onAction(action, how);
    this.started = performance.now();
    this.answered = new Promise((done) => {
      this.resolve = done;
    });
  }

  get elapsedMs() {
    return Math.round(performance.now() - this.started);
  }

  onAction(action, { held, byKey }) {
    if (this.blank || action === "space") return;
    // A double click on Give up is a slip. Reaching it by Tab and pressing it twice is not.
    const confirms = action === "really-give-up" || (this.giveUpAsked && byKey);
    this.giveUpAsked = false;
    this.hint.textContent = this.isPractice ? STEP_BACK : "";
    if (action === "submit") this.submit();
    else if (action === "give-up" || action === "really-give-up") this.giveUp({ confirms, byKey });
    else this.step(action, held);
  }

  submit() {
    if (this.scale > 0) this.finish({ scale: this.scale, gave_up: false });
    else this.hint.textContent = "This is the original. Press → until you see a change.";
  }

  giveUp({ confirms, byKey }) {
    if (confirms || this.largest === this.ray.limit) {
      this.finish({ scale: this.largest, gave_up: true });
      return;
    }
    this.giveUpAsked = true;
    const anyway = button("really-give-up", "Give up anyway");
    this.hint.replaceChildren("The change can still grow. ", anyway);
    if (byKey) this.hint.append(" or press the same key again.");
  }

  // Each step stays on the screen for its whole time, so every scale on the path was shown. One
  // early press waits its turn. Those of a held key are dropped, or the ray would run on after it.
  async step(action, held) {
    if (this.busy) {
      if (!held) this.waitingStep = action;
      return;
    }
    this.busy = true;
    this.panel.setBusy(true);
    this.waitingStep = action;
    while (this.waitingStep) {
      const due = this.waitingStep;
      this.waitingStep = null;
      await this.move(due);
    }
    this.busy = false;
    this.panel.setBusy(false);
  }

  async move(action) {
    if (action === "more" || action === "right") {
      if (this.scale < this.ray.limit) await this.draw(this.scale + 1);
      else this.hint.textContent = "This is as far as it goes. If you see no change, give up.";
    } else if (this.scale === 0) {
      return;
    } else if (action === "less" || action === "left") {
      await this.draw(this.scale - 1);
    } else if (action === "original") {
      await this.showBlank();
      await this.draw(0);
    }
  }

  async showBlank() {
    this.blank = true;
    this.canvas.getContext("2d").clearRect(0, 0, this.ray.width, this.ray.height);
    await sleep(this.config.pause_ms);
    this.blank = false;
  }

  async draw(scale) {
    this.canvas.getContext("2d").putImageData(this.ray.at(scale), 0, 0);
    this.scale = scale;
    this.largest = Math.max(this.largest, scale);
    if (this.path.length < LONGEST_PATH) this.path.push([this.elapsedMs, scale]);
    const painted = nextFrame().then(nextFrame);
    await Promise.all([sleep(1000 / this.config.steps_per_second), painted]);
  }

  finish({ scale, gave_up }) {
    this.waitingStep = null;
    this.panel.show("loading");
    this.resolve({
      scale,
      gave_up,
      largest_scale: this.largest,
      duration_ms: this.elapsedMs,
      ...this.panel.display.conditions(this.ray),
      path: this.path,
    });
  }
}

function steppedBack(path) {
  const scales = path.map(([, scale]) => scale);
  return scales.slice(1).some((scale, before) => scale < scales[before]);
}

const adjustmentTask = {
  async load(backend, trial) {
    return unpackRay(await backend.stimulus(trial));
  },

  trial(panel, ray, heading) {
    return new Adjustment(panel, ray, { screenName: "trial", heading }).answered;
  },

  // Returns what to say before the trials.
  async practise(panel, ray) {
    const practice = new Adjustment(panel, ray, { screenName: "practice", heading: "Practice" });
    const { path } = await practice.answered;
    const general =
      "Some changes are tiny, and may appear anywhere in the picture. Others appear all at once.";
    if (steppedBack(path)) {
      return [
        general,
        "You stepped back to find where the change begins. Please do so in every trial.",
      ];
    }
    return [
      general,
      "You did not step back. A held key overshoots: once you see a change, step back with ← " +
        "until it is gone, then forward until it returns. Some trials check this.",
    ];
  },
};
