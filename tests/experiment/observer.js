// A scripted observer for a forced choice on a flat picture. It sees the canvases and nothing else,
// and is right as often as a Weibull function with slope 3 and 1% lapses says.
//
// `thresholds` are by the number of values changed. It resolves to the screen that it stopped on.
async ({ thresholds, seed, id, stopAt }) => {
  // The same number from 0 to 1 for the same seed and trial, so that a reload changes nothing.
  function luck(trial) {
    let x = seed * 1000003 + trial;
    for (let i = 0; i < 3; i++) x = Math.imul(x ^ (x >>> 16), 0x45d9f3b);
    return ((x ^ (x >>> 16)) >>> 0) / 2 ** 32;
  }

  function pixels(canvas) {
    return canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data;
  }

  function change(values, original) {
    const differences = Array.from(values, (value, i) => Math.abs(value - original[i]));
    const changed = differences.filter((difference) => difference > 0);
    return { count: changed.length, largest: changed.reduce((a, b) => Math.max(a, b), 0) };
  }

  function shareCorrect({ count, largest }) {
    if (!(count in thresholds)) return 1; // a catch trial, or the practice
    return 0.5 + 0.49 * (1 - 2 ** -((largest / thresholds[count]) ** 3));
  }

  function nextChange() {
    return new Promise((done, fail) => {
      const timer = setTimeout(() => fail(new Error(document.body.innerText)), 60000);
      const watcher = new MutationObserver(() => {
        watcher.disconnect();
        clearTimeout(timer);
        setTimeout(done, 0); // by then the screen listens for its answer
      });
      watcher.observe(document, { subtree: true, childList: true, attributes: true });
    });
  }

  while (true) {
    const root = [...document.querySelectorAll(".jnd")].at(-1);
    const screen = root && !("busy" in root.dataset) ? root.dataset.screen : undefined;
    const heading = root?.querySelector(".jnd-progress")?.textContent ?? "";
    const trial = Number(heading.match(/Trial (\d+)/)?.[1] ?? 0);
    if (screen === "done" || screen === "error" || (screen && trial === stopAt)) return screen;

    const changed = nextChange();
    if (screen === "trial" || screen === "practice") {
      const [left, original, right] = [...root.querySelectorAll("canvas")].map(pixels);
      const onLeft = change(left, original);
      const onRight = change(right, original);
      if (onLeft.count > 0 && onRight.count > 0) return "both pictures differ from the original";
      const isLeft = onLeft.count > 0;
      const isCorrect = luck(trial) < shareCorrect(isLeft ? onLeft : onRight);
      const key = isCorrect === isLeft ? "ArrowLeft" : "ArrowRight";
      root.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
    } else if (screen) {
      const field = root.querySelector("input[name=participant]");
      if (field) field.value = id;
      root.querySelector(".jnd-main")?.click();
    }
    await changed;
  }
}
