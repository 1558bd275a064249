// Small tools for the page. Children are appended as nodes or as text, never as markup.

function sleep(ms) {
  return new Promise((done) => setTimeout(done, ms));
}

function nextFrame() {
  return new Promise((done) => requestAnimationFrame(done));
}

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function paragraphs(...texts) {
  return texts.map((text) => element("p", {}, text));
}

// A button whose name the panel reports as an action.
function button(action, label) {
  return element("button", { type: "button", name: action }, label);
}

// The one button of a screen that Enter presses, unless another has the focus.
function mainButton(action, label) {
  const node = button(action, label);
  node.className = "jnd-main";
  return node;
}

// A button that does its own work, whatever the screen is waiting for.
function buttonThatCalls(name, label, onClick) {
  const node = button(name, label);
  node.onclick = onClick;
  return node;
}

function controls(...children) {
  return element("div", { className: "jnd-controls" }, ...children);
}

function hintLine(text = "") {
  return element("p", { className: "jnd-hint", role: "status" }, text);
}

function completionCode(code) {
  const strong = element("strong", { className: "jnd-code" }, code);
  return element("p", {}, "Your completion code is ", strong);
}

function randomHex(byteCount) {
  const bytes = crypto.getRandomValues(new Uint8Array(byteCount));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

// An expected end, such as a full study, with a title of its own.
class Refusal extends Error {
  constructor(message, title) {
    super(message);
    this.title = title;
  }
}

function answeredElsewhere() {
  return new Refusal(
    "This trial was already answered there, and that answer stands. " +
      "Go on there, or reload this page.",
    "This study is open in another tab",
  );
}
