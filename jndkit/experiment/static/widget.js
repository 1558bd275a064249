// Backend: a Jupyter widget (anywidget), whose other half is `_widget.py`.
//
// The page adds an answer to `_answers`. The kernel writes the file, and then counts the answer in
// `_saved`. Only then does the next trial show.

const KERNEL_PATIENCE_MS = 1500; // before the page says that it is waiting

class InNotebook {
  trials = new LocalTrials();

  constructor(panel, model) {
    this.panel = panel;
    this.model = model;
    this.config = model.get("_config");
  }

  get answers() {
    return this.model.get("_answers");
  }

  async resume() {
    if (this.answers.length === 0 && !this.notes.introduced) return null;
    await this.untilSaved();
    return this.begin();
  }

  begin() {
    return { next: this.answers.length + 1 };
  }

  // A second view of the same widget may be under way.
  storedElsewhere() {
    if (this.answers.length === 0) return null;
    return { id: this.config.participant, answered: this.answers.length };
  }

  get notes() {
    return this.model.get("_notes");
  }

  note(values) {
    this.model.set("_notes", { ...this.notes, ...values });
    this.model.save_changes();
  }

  due(trial) {
    return this.model.get("_order")[trial - 1];
  }

  stimulus(trial) {
    const index = trial === PRACTICE_TRIAL ? 0 : this.due(trial).stimulus;
    return this.model.get("_stimuli")[index];
  }

  pictures(trial) {
    return this.trials.pictures(this.due(trial), this.stimulus(trial), this.answers);
  }

  async submit(trial, answer) {
    if (this.answers.length !== trial - 1) throw answeredElsewhere();
    this.model.set("_answers", [...this.answers, this.trials.row(this.due(trial), trial, answer)]);
    this.model.save_changes();
    await this.untilSaved();
    return this.begin();
  }

  async untilSaved() {
    const wanted = this.answers.length;
    const slow = setTimeout(() => this.sayWaiting(), KERNEL_PATIENCE_MS);
    while (this.model.get("_saved").count < wanted) {
      const { fault } = this.model.get("_saved");
      if (fault) {
        clearTimeout(slow);
        this.offerToTryAgain(fault);
      }
      await this.changeOf("_saved");
    }
    clearTimeout(slow);
  }

  changeOf(name) {
    return new Promise((done) => {
      const onChange = () => {
        this.model.off(`change:${name}`, onChange);
        done();
      };
      this.model.on(`change:${name}`, onChange);
    });
  }

  sayWaiting() {
    const text =
      "The kernel has yet to save your answer. If cells are running, this goes on when they " +
      "end. If the kernel was restarted, run this cell again: your earlier answers are saved.";
    this.panel.showText("waiting", "One moment", ...paragraphs(text));
  }

  offerToTryAgain(fault) {
    const retry = buttonThatCalls("retry", "Try again", () => this.model.send("save"));
    this.panel.showText("unsaved", "Your last answer is not saved", ...paragraphs(fault), retry);
  }

  lastPage() {
    const summary = element("div", { className: "jnd-summary" }, "Working out your results…");
    const update = () => {
      const parts = this.model.get("_summary");
      if (parts.length > 0) summary.replaceChildren(...parts.map(summaryPart));
    };
    this.model.on("change:_summary", update);
    update();
    return [summary];
  }
}

// A part is a text, or a table's rows with the headings first.
function summaryPart(part) {
  if (!Array.isArray(part)) return element("p", {}, part);
  const rowOf = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  const [headings, ...rows] = part;
  return element("table", {}, rowOf("th", headings), ...rows.map((cells) => rowOf("td", cells)));
}
