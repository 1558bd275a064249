"""The experiment as one HTML file that needs no server."""

import base64
import hashlib
import json
from pathlib import Path

from ..core import PathLike, write_atomic
from ..study import load_study
from ..study.folder import find_folder
from ._materials import PAGES, STATIC, client_config, script, without_server
from .freezing import freeze


def write_standalone(study: PathLike, file: PathLike | None = None) -> Path:
    """Write the page, by default `experiment.html` in the study's folder.

    It keeps progress across a reload, and ends by saving a CSV for the study's `responses/` folder.
    """
    freeze(study)
    loaded = load_study(study)
    folder, trials = find_folder(study), loaded.trials()
    target = Path(file) if file else folder / "experiment.html"
    order, packed = without_server(loaded, trials)
    # A pilot and the main study may show the same stimuli, and must not share a browser's storage.
    identity = [str(folder), target.name, loaded.title, loaded.stimuli_hash, order]
    data = {
        "config": client_config(loaded, loaded.protocol, trials) | {"ask_id": True},
        "study": hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:16],
        "trials": order,
        "stimuli": [base64.b64encode(stimulus).decode() for stimulus in packed],
        "seed": loaded.seed,
        "shuffle": loaded.protocol.order == "per_participant",
        "code": loaded.protocol.completion_code,
    }
    css = (STATIC / "client.css").read_text("utf-8")
    page = PAGES.get_template("page.html")
    write_atomic(target, page.render(title=loaded.title, data=data, css=css, script=script()))
    (folder / "responses").mkdir(exist_ok=True)
    return target
