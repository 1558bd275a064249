// A scripted observer for a forced choice on a flat picture. It sees the canvases and nothing else,
// and is right as often as a Weibull function with slope 3 and 1% lapses says.
//
// `thresholds` are by the number of values changed. It resolves to the screen that it stopped on.
async ({ thresholds, seed, id, stopAt }) => {
  const random = (trial) => {
    let x = seed * 1000003 + trial;
    for (let i = 0; i < 3; i++) x = Math.imul(x ^ (x >>> 16), 0x45d9f3b);
    return ((x ^ (x >>> 16)) >>> 0) / 2 ** 32;
  };
  const pixels = (canvas) => canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data;
  for (; ; await new Promise((done) => setTimeout(done, 2))) {
    const root = [...document.querySelectorAll(".jnd")].at(-1);
    const screen = root?.dataset.screen;
    if (!screen || "busy" in root.dataset) continue;
    const trial = Number(root.querySelector(".jnd-progress")?.textContent.match(/Trial (\d+)/)?.[1] ?? 0);
    if (screen === "done" || screen === "error" || trial === stopAt) return screen;
    if (screen !== "trial" && screen !== "practice") {
      root.querySelectorAll("input[name=participant]").forEach((field) => (field.value = id));
      root.querySelector(".jnd-main")?.click();
      continue;
    }
    const [left, original, right] = [...root.querySelectorAll("canvas")].map(pixels);
    const change = (values) => {
      let [count, largest] = [0, 0];
      values.forEach((value, i) => {
        if (value !== original[i]) [count, largest] = [count + 1, Math.max(largest, Math.abs(value - original[i]))];
      });
      return { count, largest };
    };
    const [onLeft, onRight] = [left, right].map(change);
    if (onLeft.count && onRight.count) return "both pictures differ from the original";
    const { count, largest } = onLeft.count ? onLeft : onRight;
    const share = count in thresholds ? 0.5 + 0.49 * (1 - 2 ** -((largest / thresholds[count]) ** 3)) : 1;
    const key = random(trial) < share === Boolean(onLeft.count) ? "ArrowLeft" : "ArrowRight";
    root.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  }
}
