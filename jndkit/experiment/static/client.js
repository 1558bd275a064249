// The experiment of Sen et al. (2020, section 3) in the browser.
//
// One procedure runs over three backends: the server, a stand-alone page and a Jupyter widget.
// A backend has `config`, `resume()`, `begin(id)`, `stimulus(trial)`, `submit(trial, answer)` and
// `finish(state)`. A state has `next`, the first unanswered trial, counted from 1; 0 is the practice.

const MOST_PATH = 20000;
const CONTROLS_HEIGHT = 170;
const sleep = (ms) => new Promise((done) => setTimeout(done, ms));
const nextFrame = () => new Promise((done) => requestAnimationFrame(done));

// Children are appended as nodes or as text, never as markup.
function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child !== null));
  return node;
}

const paragraphs = (texts) => texts.map((text) => element("p", {}, text));
const button = (action, label) => element("button", { type: "button", name: action }, label);
const randomHex = (bytes) =>
  Array.from(crypto.getRandomValues(new Uint8Array(bytes)), (b) => b.toString(16).padStart(2, "0")).join("");

// ---- Stimuli ----

// Values arrive raw and not as PNG, so no gamma or colour profile can touch them.
async function unpack(bytes) {
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  const raw = await new Response(stream).arrayBuffer();
  const start = 4 + new DataView(raw).getUint32(0, true);
  const ray = JSON.parse(new TextDecoder().decode(raw.slice(4, start)));
  const size = ray.width * ray.height * 3;
  const frames = new Uint8Array(raw, start);
  const direction = ray.steps ? null : new Float64Array(raw.slice(start + size));
  ray.at = (scale) => {
    const image = new ImageData(ray.width, ray.height);
    const offset = ray.steps ? ray.steps[scale] * size : 0;
    for (let i = 0, j = 0; i < size; i++, j++) {
      // A Uint8ClampedArray clips and rounds half to even, which is the paper's projection.
      image.data[j] = frames[offset + i] + (direction ? scale * direction[i] : 0);
      if (i % 3 === 2) image.data[++j] = 255;
    }
    return image;
  };
  return ray;
}

// Each image pixel covers the same whole number of device pixels. A ratio of 1.5 rounds down,
// or pictures would outgrow the laptops that have it.
const zoom = () => Math.max(1, Math.floor(devicePixelRatio + 0.25));
const cssPixels = (imagePixels) => (imagePixels * zoom()) / devicePixelRatio;

function place(canvas) {
  Object.assign(canvas.style, {
    width: `${cssPixels(canvas.width)}px`,
    height: `${cssPixels(canvas.height)}px`,
  });
  const box = canvas.getBoundingClientRect();
  const shift = (at) => Math.round(at * devicePixelRatio) / devicePixelRatio - at;
  const [left, top] = [canvas.style.left, canvas.style.top].map((value) => parseFloat(value) || 0);
  Object.assign(canvas.style, { left: `${(left + shift(box.left)) % 1}px`, top: `${(top + shift(box.top)) % 1}px` });
}

// ---- The procedure ----

class Experiment {
  constructor(root, backend, keyTarget) {
    Object.assign(this, { root, backend, onAction: null, tooSmall: false });
    this.stage = element("div", { className: "jnd-stage" });
    this.notice = element("div", { className: "jnd-text", hidden: true });
    root.classList.add("jnd");
    root.tabIndex = 0;
    root.replaceChildren(this.notice, this.stage);
    keyTarget.addEventListener("keydown", (event) => this.onKey(event));
    root.addEventListener("click", (event) => this.act(event.target.closest("button")?.name));
    // Otherwise a clicked button keeps the focus, and Enter would press it again.
    root.addEventListener("mousedown", (event) => event.target.closest("button") && event.preventDefault());
    addEventListener("resize", () => this.fit());
    addEventListener("scroll", () => this.fit(), { capture: true, passive: true });
  }

  act(action) {
    if (action && !this.tooSmall) this.onAction?.(action);
  }

  onKey(event) {
    if (event.altKey || event.ctrlKey || event.metaKey || event.shiftKey) return;
    const action = { ArrowRight: "more", ArrowLeft: "less", Home: "original", Enter: "submit" }[event.key];
    const control = event.target.closest?.("button, input");
    if (event.repeat && (event.key === "Enter" || (event.key === " " && control))) return event.preventDefault();
    if (!action || control?.matches("input") || (control && action === "submit")) return;
    event.preventDefault();
    event.stopPropagation();
    this.act(action);
  }

  fit() {
    const { min_screen: least, largest } = this.backend.config;
    if (least) {
      const width = Math.ceil(Math.max(least[0], cssPixels(largest[0])));
      const height = Math.ceil(Math.max(least[1], cssPixels(largest[1]) + CONTROLS_HEIGHT));
      this.tooSmall = !this.finished && (innerWidth < width || innerHeight < height);
      this.notice.replaceChildren(
        element("h1", {}, "This screen is too small"),
        ...paragraphs([
          `The pictures need a window of ${width} × ${height} pixels, and this one has ${innerWidth} × ${innerHeight}.`,
          "Please enlarge the window, or open this page on a laptop or desktop computer.",
        ]),
      );
      [this.notice.hidden, this.stage.hidden] = [!this.tooSmall, this.tooSmall];
    }
    this.stage.querySelectorAll("canvas").forEach(place);
  }

  show(name, ...children) {
    this.onAction = null;
    const focused = this.root.contains(document.activeElement) || this.clicked;
    this.root.dataset.screen = name;
    this.stage.replaceChildren(...children);
    this.fit();
    if (focused) this.root.focus({ preventScroll: true });
  }

  page(name, title, ...children) {
    this.show(name, element("div", { className: "jnd-text" }, element("h1", {}, title), ...children));
  }

  pressed(action, allowed = () => true) {
    return new Promise((done) => {
      this.onAction = (given) => given === action && allowed() && done((this.clicked = true));
    });
  }

  async run() {
    try {
      await this.procedure();
    } catch (error) {
      this.page("error", "The experiment cannot go on", ...paragraphs([error.message]));
    }
  }

  async procedure() {
    const backend = this.backend;
    backend.onTrouble = (text) => this.page("waiting", "One moment", ...paragraphs([text]));
    let state = await backend.resume();
    const config = backend.config;
    if (!state) {
      const field = config.ask_id ? element("input", { name: "participant", maxLength: 100 }) : null;
      const label = field && element("label", {}, "Participant id ", field);
      this.page("consent", config.title, ...paragraphs(config.consent), label, button("agree", "I agree to take part"));
      await this.pressed("agree", () => !field || field.value.trim() || field.focus());
      this.onAction = null;
      state = await backend.begin(field?.value.trim());
    }
    if (state.next === 1) {
      const start = button("start", config.practice ? "Start the practice" : "Start");
      this.page("instructions", "What to do", ...paragraphs(config.instructions), start);
      await this.pressed("start");
      if (config.practice) {
        await this.trial(await this.load(0), "practice", "Practice");
        const text = `The ${config.trials} trials follow. Some changes are tiny, and may appear anywhere in the picture.`;
        this.page("ready", "That was the practice", ...paragraphs([text]), button("start", "Start"));
        await this.pressed("start");
      }
    }
    while (state.next <= config.trials) {
      const answer = await this.trial(await this.load(state.next), "trial", `Trial ${state.next} of ${config.trials}`);
      state = await backend.submit(state.next, answer);
    }
    this.finished = true;
    this.page("done", "Thank you", ...(await backend.finish(state)));
  }

  async load(trial) {
    this.show("loading");
    // The pause keeps two trials on one picture from being compared by flicker.
    const [bytes] = await Promise.all([this.backend.stimulus(trial), sleep(this.backend.config.pause_ms)]);
    return unpack(bytes);
  }

  trial(ray, screenName, heading) {
    const config = this.backend.config;
    const canvas = element("canvas", { width: ray.width, height: ray.height });
    const context = canvas.getContext("2d");
    const hint = element("p", { className: "jnd-hint", role: "status" });
    const controls = element(
      "div",
      { className: "jnd-controls" },
      button("original", "Back to the original"),
      button("less", "← Less"),
      button("more", "More →"),
      button("submit", "I just see a change"),
      button("give-up", "Give up"),
    );
    context.putImageData(ray.at(0), 0, 0);
    this.show(screenName, element("p", { className: "jnd-progress" }, heading), canvas, controls, hint);

    const started = performance.now();
    const path = [[0, 0]];
    let [scale, largest, busy, sure] = [0, 0, false, false];

    // Steps that come too soon are dropped, not queued, so every scale on the path was on screen.
    const move = async (target, blank) => {
      busy = true;
      this.root.dataset.busy = "";
      if (blank) {
        context.clearRect(0, 0, ray.width, ray.height);
        await sleep(config.pause_ms);
      }
      context.putImageData(ray.at(target), 0, 0);
      [scale, largest] = [target, Math.max(largest, target)];
      if (path.length < MOST_PATH) path.push([Math.round(performance.now() - started), scale]);
      await Promise.all([sleep(1000 / config.steps_per_second), nextFrame().then(nextFrame)]);
      busy = false;
      delete this.root.dataset.busy;
    };

    return new Promise((done) => {
      const answer = (gaveUp) => {
        this.show("loading");
        done({
          scale: gaveUp ? largest : scale,
          gave_up: gaveUp,
          largest_scale: largest,
          duration_ms: Math.round(performance.now() - started),
          screen_width: screen.width,
          screen_height: screen.height,
          pixel_ratio: devicePixelRatio,
          zoom: zoom(),
          path,
        });
      };
      this.onAction = (action) => {
        const confirmed = sure;
        [hint.textContent, sure] = ["", false];
        if (action === "submit") {
          if (scale > 0) return answer(false);
          hint.textContent = "This is the original. Press → until you see a change.";
        } else if (action === "give-up") {
          if (confirmed || largest === ray.limit) return answer(true);
          [hint.textContent, sure] = ["The change can still grow. To give up anyway, press Give up again.", true];
        } else if (action === "more" && scale === ray.limit) {
          hint.textContent = "This is as far as it goes. If you see no change, give up.";
        } else if (!busy && action === "more") move(scale + 1);
        else if (!busy && action === "less" && scale > 0) move(scale - 1);
        else if (!busy && action === "original" && scale > 0) move(0, true);
      };
    });
  }
}

// Browsers may refuse storage; the experiment then still runs, but a reload starts it afresh.
function stored(key) {
  return {
    read() {
      try {
        return JSON.parse(localStorage.getItem(key));
      } catch {
        return null;
      }
    },
    write(value) {
      try {
        localStorage.setItem(key, JSON.stringify(value));
        return true;
      } catch {
        return false;
      }
    },
  };
}

const completionCode = (code) =>
  element("p", {}, "Your completion code is ", element("strong", { className: "jnd-code" }, code));

// ---- Backend: the server ----

class Served {
  config = {};

  // Every request is safe to repeat, so a lost connection is retried until it comes back.
  async request(method, address, body) {
    for (let wait = 250; ; wait = Math.min(2 * wait, 5000)) {
      let refusal = null;
      try {
        const response = await fetch(`api/${address}`, {
          method,
          headers: { "Content-Type": "application/json", Authorization: `Bearer ${this.token}` },
          body: body && JSON.stringify(body),
          signal: AbortSignal.timeout(120000),
        });
        const json = response.headers.get("Content-Type")?.includes("json");
        if (response.ok) return await (json ? response.json() : response.arrayBuffer());
        if (response.status < 500 && response.status !== 429) {
          refusal = json ? (await response.json()).detail : response.statusText;
        }
      } catch {
        // The network failed; fall through to the retry.
      }
      if (refusal !== null) throw new Error(refusal);
      this.onTrouble("The server does not answer. Please keep this page open: it goes on by itself.");
      await sleep(wait);
    }
  }

  async resume() {
    this.query = Object.fromEntries(new URLSearchParams(location.search));
    this.config = await this.request("GET", "study");
    if (this.query.assignmentId === "ASSIGNMENT_ID_NOT_AVAILABLE") {
      throw new Error("This is a preview. Accept the task to take part.");
    }
    const id = this.config.id_keys.map((key) => this.query[key]).find(Boolean) ?? "";
    const store = stored(`jndkit ${this.config.stimuli_hash} ${location.pathname} ${id}`);
    // The token is made here, before enrolling, so that a lost reply cannot lock anybody out.
    this.token = store.read() ?? randomHex(24);
    store.write(this.token);
    return this.request("GET", "session");
  }

  begin() {
    return this.request("POST", "session", { query: this.query });
  }

  stimulus(trial) {
    return this.request("GET", `trials/${trial}`);
  }

  submit(trial, answer) {
    return this.request("PUT", `trials/${trial}`, answer);
  }

  finish({ code, redirect }) {
    const nodes = [...paragraphs(["Your answers are saved."]), completionCode(code)];
    if (!redirect) return nodes;
    const fields = Object.entries(redirect.fields ?? {}).map(([name, value]) =>
      element("input", { type: "hidden", name, value }),
    );
    const form = element("form", { method: "post", action: redirect.url }, ...fields);
    const leave = () => (redirect.fields ? form.submit() : location.assign(redirect.url));
    setTimeout(leave, 2000);
    return [...nodes, form, element("button", { type: "button", onclick: leave }, "Return to the platform")];
  }
}

// ---- Backend: one file, on a lab machine or a static host ----

class StandAlone {
  constructor({ config, trials, stimuli, seed, shuffle, code }) {
    Object.assign(this, { config, trials, stimuli, seed, shuffle, code });
    this.store = stored(`jndkit ${config.stimuli_hash} stand-alone`);
    this.saved = this.store.read() ?? { current: null, people: [] };
  }

  get person() {
    return this.saved.people.find((person) => person.id === this.saved.current);
  }

  keep() {
    this.store.write(this.saved);
    return this.person && { next: this.person.answers.length + 1 };
  }

  resume() {
    return this.keep();
  }

  begin(id) {
    this.saved.current = id;
    if (!this.person) this.saved.people.push({ id, order: this.order(id), answers: [] });
    return this.keep();
  }

  // A Fisher-Yates shuffle, driven by a hash of the study's seed and the participant's id.
  order(id) {
    const order = this.trials.map((trial) => [...trial]);
    let state = 2166136261;
    const stir = (value) => (state = Math.imul(state ^ value ^ (state >>> 15), 16777619) >>> 0);
    for (const character of `${this.seed} ${id}`) stir(character.codePointAt(0));
    for (let i = order.length - 1; this.shuffle && i > 0; i--) {
      const j = (stir(stir(i)) >>> 8) % (i + 1);
      [order[i], order[j]] = [order[j], order[i]];
    }
    return order;
  }

  stimulus(trial) {
    const index = trial ? this.person.order[trial - 1][2] : 0;
    return Uint8Array.from(atob(this.stimuli[index]), (character) => character.charCodeAt(0));
  }

  submit(trial, answer) {
    const [image, direction] = this.person.order[trial - 1];
    const row = { participant: this.person.id, image, direction, ...answer, trial };
    this.person.answers.push({ ...row, answered_at: new Date().toISOString(), stimuli_hash: this.config.stimuli_hash });
    return this.keep();
  }

  finish() {
    const cell = (value) => {
      const text = Array.isArray(value) ? JSON.stringify(value) : String(value);
      // The quote keeps a spreadsheet from running text as a formula; jndkit's reader removes it.
      return `"${text.replace(/^(?='*[=+\-@\t\r])/, "'").replaceAll('"', '""')}"`;
    };
    const { answers, id } = this.person;
    const rows = [Object.keys(answers[0]), ...answers.map(Object.values)];
    const csv = new Blob(["\ufeff", ...rows.map((row) => `${row.map(cell).join(",")}\n`)], { type: "text/csv" });
    const link = element("a", { href: URL.createObjectURL(csv), download: `answers-${id.replace(/[^\w-]/g, "_")}.csv` });
    link.click();
    const next = () => {
      this.saved.current = null;
      this.keep();
      location.reload();
    };
    return [
      ...paragraphs([`Your answers are in the file ${link.download}, among this browser's downloads.`]),
      this.code ? completionCode(this.code) : null,
      element("button", { type: "button", name: "save", onclick: () => link.click() }, "Save the file again"),
      element("button", { type: "button", name: "next", onclick: next }, "Next participant"),
    ];
  }
}

// ---- Backend: a Jupyter widget (anywidget) ----

class InNotebook {
  constructor(model) {
    Object.assign(this, { model, config: model.get("_config") });
  }

  begin() {
    return { next: this.model.get("_answers").length + 1 };
  }

  resume() {
    return this.model.get("_answers").length ? this.begin() : null;
  }

  stimulus(trial) {
    return this.model.get("_stimuli")[trial];
  }

  submit(trial, answer) {
    // By index, so that a second view of the same widget cannot add a trial twice.
    this.model.set("_answers", Object.assign([...this.model.get("_answers")], { [trial - 1]: answer }));
    this.model.save_changes();
    return this.begin();
  }

  finish() {
    const summary = element("div", { className: "jnd-summary" }, "Working out your results…");
    const table = (rows) =>
      element("table", {}, ...rows.map((row, i) => element("tr", {}, ...row.map((c) => element(i ? "td" : "th", {}, c)))));
    const update = () => {
      const parts = this.model.get("_summary");
      if (parts.length) summary.replaceChildren(...parts.map((p) => (Array.isArray(p) ? table(p) : element("p", {}, p))));
    };
    this.model.on("change:_summary", update);
    update();
    return [summary];
  }
}

export default {
  render({ model, el }) {
    const root = element("div", { className: "jnd-widget" });
    root.dataset.lmSuppressShortcuts = "true"; // keeps JupyterLab's own keys away from the trial
    el.append(root);
    new Experiment(root, new InNotebook(model), root).run();
  },
};

const page = document.getElementById("jndkit-page");
if (page) {
  const data = document.getElementById("jndkit-data");
  new Experiment(page, data ? new StandAlone(JSON.parse(data.textContent)) : new Served(), document).run();
}
