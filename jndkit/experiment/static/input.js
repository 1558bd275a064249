// Keys and clicks, turned into named actions.
//
// No press may land on a button that the participant did not choose:
// - Enter and Space press the button that has the focus, and the focus stays there.
// - Otherwise Enter presses the screen's main button, unless it is the second of a double press.
// - The second half of a double click counts only on the same button as the first.

const KEY_ACTIONS = { ArrowRight: "right", ArrowLeft: "left", Home: "original", " ": "space" };
const DOUBLE_PRESS_MS = 500; // what operating systems allow a double click

class Input {
  // Null once any other key or a click has followed. An Enter may be what reloaded the page.
  lastEnterAt = wasReloaded() ? 0 : null;
  lastClicked = null;

  constructor(panel) {
    this.panel = panel;
    const { root, signal } = panel;
    // A whole page hears every key, and a widget only those typed into it.
    const keyboard = panel.wholePage ? document : root;
    keyboard.addEventListener("keydown", (event) => this.onKey(event), { signal });
    root.addEventListener("click", (event) => this.onClick(event), { signal, capture: true });
    root.addEventListener("mousedown", (event) => this.onMouseDown(event), { signal });
  }

  get lastKeyWasEnter() {
    return this.lastEnterAt !== null;
  }

  // A button that the mouse pressed must not take the focus, or Enter would press it again.
  onMouseDown(event) {
    this.lastEnterAt = null;
    if (event.target.closest("input, label, a")) return;
    if (event.target.closest("button")) event.preventDefault();
    this.panel.focus();
  }

  onClick(event) {
    const pressed = event.target.closest("button");
    const sameAsBefore = pressed?.name === this.lastClicked;
    const clicksInARow = event.detail; // 0 for a key
    if (clicksInARow > 1 && !sameAsBefore) {
      event.stopPropagation();
      return;
    }
    this.lastClicked = pressed?.name;
    // A button with a handler of its own reports for itself.
    if (pressed && !pressed.onclick) this.panel.act(pressed.name, { byKey: clicksInARow === 0 });
  }

  onKey(event) {
    const modified = event.altKey || event.ctrlKey || event.metaKey || event.shiftKey;
    if (event.key !== "Enter") this.lastEnterAt = null;
    if (modified || event.isComposing) return;
    if (event.key === "Enter") this.onEnter(event);
    else if (event.key in KEY_ACTIONS) this.onActionKey(event);
  }

  onEnter(event) {
    if (event.repeat) {
      event.preventDefault();
      return;
    }
    const isDouble = this.lastKeyWasEnter && event.timeStamp - this.lastEnterAt < DOUBLE_PRESS_MS;
    this.lastEnterAt = event.timeStamp;
    if (isOn(event, "button, a")) return; // the browser presses it
    event.preventDefault();
    event.stopPropagation();
    if (!isDouble) this.panel.pressMainButton();
  }

  onActionKey(event) {
    const action = KEY_ACTIONS[event.key];
    if (isOn(event, "input")) return;
    if (action === "space" && event.repeat) {
      event.preventDefault();
      return;
    }
    if (action === "space" && isOn(event, "button, a")) return; // the browser presses it
    if (this.panel.showsText) return; // these keys scroll it
    event.preventDefault();
    event.stopPropagation();
    // Whoever goes back to the arrow keys has left the button that they reached by Tab.
    if (action !== "space") this.panel.focus();
    this.panel.act(action, { held: event.repeat });
  }
}

function isOn(event, selector) {
  return event.target instanceof Element && event.target.closest(selector) !== null;
}
