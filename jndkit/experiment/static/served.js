// Backend: the server. A participant is known by a token that their browser keeps.

const TOKEN_BYTES = 24;
const CODE_SHOWN_MS = 15000;

class Served {
  config = {};
  token = "";
  originals = new Map();
  query = Object.fromEntries(new URLSearchParams(location.search));

  constructor(panel) {
    this.panel = panel;
    warnIfNothingIsStored(panel, "Please keep this page open until the end.");
  }

  request(method, address, options = {}) {
    return request(this.panel, method, address, { token: this.token, ...options });
  }

  async resume() {
    this.config = await this.request("GET", "study");
    if (this.query.assignmentId === "ASSIGNMENT_ID_NOT_AVAILABLE") {
      throw new Refusal("Accept the task to take part.", "This is a preview");
    }
    const link = await this.request("POST", "link", { body: { query: this.query } });
    this.linkId = link.id;
    this.isTryOut = link.try_out;
    // Where this browser keeps the token for this link, and the id of the last link that had one.
    const study = `${this.config.stimuli_hash} ${location.pathname}`;
    this.prefix = `jndkit ${study} `;
    this.tokenKey = this.prefix + (this.linkId ?? (this.isTryOut ? "try-out" : ""));
    this.lastLinkKey = `jndkit last link ${study}`;
    this.seat = new Seat(this.tokenKey);

    const known = this.linkId ? await this.catchUp(this.linkToken()) : await this.whoIsThis();
    if (known) {
      this.token = known.token;
      return this.enrol();
    }
    this.panel.showNoParticipant(this.isTryOut ? "Try-out: not analysed" : "New participant");
    this.tokenAtTheForm = browserStore.read(this.tokenKey);
    await this.request("POST", "admission", { body: { query: this.query } });
    return null;
  }

  linkToken() {
    return browserStore.read(this.tokenKey) ?? readFrameCookie(this.tokenKey);
  }

  // `{ token, id, answered, trials }`, or null if the server knows nobody by this token.
  async holderOf(token) {
    if (!token) return null;
    const holder = await this.request("GET", "participant", { token });
    return holder ? { token, ...holder } : null;
  }

  // The same, once any answer that their last page could not deliver has reached the server.
  async catchUp(token) {
    const holder = await this.holderOf(token);
    if (!holder || !notesOf(token).pending) return holder;
    await this.sendPending(token);
    return this.holderOf(token);
  }

  // An address without an id does not say who opened it, so the page asks. Null for a newcomer.
  async whoIsThis() {
    if (this.seat.hasNewcomer) return null;
    if (this.seat.participant) return this.catchUp(this.seat.participant);
    const withoutLink = await this.catchUp(browserStore.read(this.tokenKey));
    const byLink = this.isTryOut ? null : await this.lastToComeByLink();
    if (!withoutLink && !byLink) return null;

    const offers = [];
    if (withoutLink) offers.push(offerToContinue("continue", withoutLink));
    if (byLink) offers.push(offerToContinue("continue-link", byLink));
    this.panel.showNoParticipant("Nobody is answering");
    this.panel.showText(
      "who",
      this.config.title,
      ...paragraphs(
        "Somebody has taken part in this browser. If you were sent a link, open it again.",
        ...offers,
      ),
      button("new", "New participant"),
    );
    const action = await this.panel.next("continue", "continue-link", "new");
    if (action === "continue") return withoutLink;
    if (action === "new") {
      this.seat.giveToNewcomer();
      return null;
    }
    location.replace(`?${new URLSearchParams({ participant: byLink.id })}`);
    return new Promise(() => {}); // the page that is loading goes on from here
  }

  lastToComeByLink() {
    const id = browserStore.read(this.lastLinkKey);
    return id ? this.holderOf(browserStore.read(this.prefix + id)) : null;
  }

  async storedElsewhere() {
    const token = this.linkId ? this.linkToken() : browserStore.read(this.tokenKey);
    const isOfAnEarlierPerson = !this.linkId && token === this.tokenAtTheForm;
    return isOfAnEarlierPerson ? null : this.holderOf(token);
  }

  // The token is made and kept before enrolling, so that a lost reply cannot lock anybody out.
  async begin() {
    // Two tabs with one link may both have waited at the consent form.
    const ofThisLink = this.linkId ? this.linkToken() : null;
    this.token = ofThisLink ?? randomHex(TOKEN_BYTES);
    // Somebody who was erased, and agrees anew, starts with nothing.
    if (ofThisLink && !(await this.holderOf(ofThisLink))) browserStore.remove(notesKey(ofThisLink));
    browserStore.write(this.tokenKey, this.token);
    if (this.linkId && browserStore.unstored.has(this.tokenKey)) {
      writeFrameCookie(this.tokenKey, this.token);
    }
    return this.enrol({ agreedNow: true });
  }

  // Takes the seat. With a link, it also stores the platform's current ids, such as an assignment.
  async enrol({ agreedNow = false } = {}) {
    this.seat.giveTo(this.token);
    if (this.linkId) browserStore.write(this.lastLinkKey, this.linkId);
    let state;
    if (agreedNow || this.linkId) {
      state = await this.request("POST", "session", { body: { query: this.query } });
    } else {
      state = await this.request("GET", "session");
    }
    const { id } = await this.holderOf(this.token);
    // Stop makes room for the next person. It reloads, which a token that is not stored would not
    // outlive.
    const canStop = !this.linkId && !browserStore.unstored.has(this.tokenKey);
    this.panel.showParticipant(id, canStop ? () => this.stop() : null);
    return state;
  }

  stop() {
    this.seat.vacate();
    location.reload();
  }

  get notes() {
    return notesOf(this.token);
  }

  note(values) {
    addNotes(this.token, values);
  }

  stimulus(trial) {
    return this.request("GET", `trials/${trial}`);
  }

  // The server sends both pictures as differences from the original, and never says which has any.
  async pictures(trial) {
    const { header, values: changes } = await inflate(await this.stimulus(trial));
    if (!this.originals.has(header.original)) {
      const { values } = await inflate(await this.request("GET", `trials/${trial}/original`));
      this.originals.set(header.original, values);
    }
    const original = this.originals.get(header.original);
    const changedFrom = (start) => imageOf(header, (i) => (original[i] + changes[start + i]) % 256);
    return {
      original: imageOf(header, (i) => original[i]),
      left: changedFrom(0),
      right: changedFrom(original.length),
    };
  }

  // The browser stores the answer first, so that it outlives a reload while the server is away.
  submit(trial, answer) {
    if (this.notes.pending) throw answeredElsewhere();
    this.note({ pending: { trial, answer } });
    return this.sendPending(this.token);
  }

  async sendPending(token) {
    const { trial, answer } = notesOf(token).pending;
    const headers = { "If-None-Match": "*" }; // asks to be told if another answer stands
    try {
      return await this.request("PUT", `trials/${trial}`, { token, body: answer, headers });
    } finally {
      if (notesOf(token).pending?.trial === trial) addNotes(token, { pending: undefined });
    }
  }

  lastPage({ code, redirect }) {
    const nodes = [...paragraphs("Your answers are saved."), completionCode(code)];
    if (!this.linkId) {
      const makeRoom = () => {
        if (browserStore.read(this.tokenKey) === this.token) browserStore.remove(this.tokenKey);
        this.stop();
      };
      nodes.push(buttonThatCalls("next", "Next participant", makeRoom));
    }
    if (redirect) nodes.push(...wayBackToThePlatform(redirect));
    return nodes;
  }
}

function notesKey(token) {
  return `jndkit notes ${token}`;
}

function notesOf(token) {
  return browserStore.read(notesKey(token)) ?? {};
}

function addNotes(token, values) {
  browserStore.write(notesKey(token), { ...notesOf(token), ...values });
}

function offerToContinue(action, { id, answered, trials }) {
  const what = answered >= trials ? "show my code" : "continue";
  const progress = ` ${id}, ${answered} of ${trials} trials`;
  return element("span", {}, button(action, `That was me: ${what}`), progress);
}

// Prolific wants a visit to an address, and MTurk a form with `fields`.
function wayBackToThePlatform({ url, fields }) {
  const form = element("form", { method: "post", action: url });
  for (const [name, value] of Object.entries(fields ?? {})) {
    form.append(element("input", { type: "hidden", name, value }));
  }
  const timer = setTimeout(leave, CODE_SHOWN_MS);
  function leave() {
    clearTimeout(timer);
    if (fields) form.submit();
    else location.assign(url);
  }
  const back = mainButton("leave", "Return to the platform");
  back.onclick = leave;
  const text = `Note it down. You are taken back in ${CODE_SHOWN_MS / 1000} seconds.`;
  return [...paragraphs(text), form, back];
}
