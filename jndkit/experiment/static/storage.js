// What the browser remembers: progress in localStorage, and who is answering in sessionStorage.

// JSON under keys. What the browser refuses to store is kept in memory until the page closes.
class Store {
  unstored = new Map();
  onRefusal = () => {};

  // `area` is a name, because in some frames even reading `window.localStorage` throws.
  constructor(area) {
    this.area = area;
  }

  read(key) {
    try {
      return JSON.parse(this.unstored.get(key) ?? window[this.area].getItem(key));
    } catch {
      return null;
    }
  }

  write(key, value) {
    const text = JSON.stringify(value);
    try {
      window[this.area].setItem(key, text);
      this.unstored.delete(key);
    } catch {
      this.unstored.set(key, text);
      this.onRefusal();
    }
  }

  remove(key) {
    this.unstored.delete(key);
    try {
      window[this.area].removeItem(key);
    } catch {
      // Storage is refused, so the key was only in memory.
    }
  }

  keysStartingWith(prefix) {
    const keys = new Set(this.unstored.keys());
    try {
      Object.keys(window[this.area]).forEach((key) => keys.add(key));
    } catch {
      // Storage is refused, so there are no others.
    }
    return [...keys].filter((key) => key.startsWith(prefix)).sort();
  }
}

const browserStore = new Store("localStorage");

// Storage is tried at once, so that the warning comes before anybody has answers to lose.
function warnIfNothingIsStored(panel, advice) {
  browserStore.onRefusal = () => panel.warn(`This browser does not store your progress. ${advice}`);
  browserStore.write("jndkit", "a test");
  browserStore.remove("jndkit");
}

function wasReloaded() {
  const [navigation] = performance.getEntriesByType("navigation");
  return navigation?.type === "reload";
}

// Who is answering in this tab: nobody, a newcomer at the consent form, or one participant.
//
// Only a click or a key press changes it. It outlives a reload, which is the same person, and
// nothing else: whoever opens the page anew may be somebody else, and finds the seat empty.
class Seat {
  store = new Store("sessionStorage");

  constructor(study) {
    this.key = `jndkit seat ${study}`;
    if (!wasReloaded()) this.vacate();
  }

  get hasNewcomer() {
    return this.store.read(this.key)?.newcomer === true;
  }

  // What `giveTo` was given, or null.
  get participant() {
    return this.store.read(this.key)?.participant ?? null;
  }

  giveToNewcomer() {
    this.store.write(this.key, { newcomer: true });
  }

  giveTo(participant) {
    this.store.write(this.key, { participant });
  }

  vacate() {
    this.store.remove(this.key);
  }
}

// A private window refuses storage to a frame from another site, but lets it have a partitioned
// cookie. That is enough for a token, without which a reload would lock the participant out.
const COOKIE_SECONDS = 7 * 24 * 60 * 60;

function readFrameCookie(key) {
  const start = `${encodeURIComponent(key)}=`;
  const cookie = document.cookie.split("; ").find((pair) => pair.startsWith(start));
  return cookie ? cookie.slice(start.length) : null;
}

function writeFrameCookie(key, token) {
  const attributes = `Max-Age=${COOKIE_SECONDS}; SameSite=None; Secure; Partitioned`;
  document.cookie = `${encodeURIComponent(key)}=${token}; ${attributes}`;
}
