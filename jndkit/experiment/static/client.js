// Where the client starts. `_materials.script` joins the files of this folder into one module,
// with this one last, because a widget and a stand-alone page can each load only one.

export default {
  render({ model, el }) {
    const panel = new Panel(el, { wholePage: false });
    panel.root.dataset.lmSuppressShortcuts = "true"; // keeps JupyterLab's keys away from the trial
    run(panel, new InNotebook(panel, model));
    return () => panel.close();
  },
};

const page = document.getElementById("jndkit-page");
const embedded = document.getElementById("jndkit-data");
if (embedded) {
  runStandAlone(page, JSON.parse(embedded.textContent));
} else if (page) {
  const panel = new Panel(page, { wholePage: true });
  run(panel, new Served(panel));
}
