"""The experiment as a notebook widget."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import anywidget
import pandas as pd
import traitlets

from ..analysis import evaluate
from ..core import InputError, PathLike, number, to_csv, write_atomic
from ..core.files import file_name
from ..responses import read_responses
from ..stimuli.protocol import GUARD
from ..study import Study
from ..study.schedule import schedule
from ..study.settings import Protocol
from ..trials.fitting import fit_trials
from ..trials.reading import read_trials
from ._materials import STATIC, client_config, script, without_server

_CONSENT = "A short run, to measure your own thresholds. Your answers stay in this notebook."


class Experiment(anywidget.AnyWidget):
    """A run for one person. It ends on their thresholds and kappa.

    Parameters
    ----------
    rays : the (image, direction) to answer; by default all of the study's. Only a forced choice on
        all of them has catch trials, and adjustment has no guards.
    protocol : keys of study.toml's `[protocol]` to change, such as `task="forced-choice"`
    """

    _esm = script()
    _css = (STATIC / "client.css").read_text("utf-8")
    _config = traitlets.Dict().tag(sync=True)
    _notes = traitlets.Dict().tag(sync=True)
    _order: Any = traitlets.List().tag(sync=True)
    _stimuli: Any = traitlets.List().tag(sync=True)
    _answers: Any = traitlets.List().tag(sync=True)
    _summary: Any = traitlets.List().tag(sync=True)

    def __init__(
        self,
        study: Study,
        rays: Sequence[tuple[str, str]] | None = None,
        participant: str = "you",
        **protocol: Any,
    ) -> None:
        if protocol.get("task", study.protocol.task) != study.protocol.task:
            protocol |= {"instructions": None, "scales": [], "pairs": []} | protocol
        self._protocol = asked = Protocol(**study.protocol.model_dump() | protocol)
        chosen = {(image, name): study.ray(image, name) for image, name in rays or study.rays}
        whole = asked.forced_choice and not rays and study.folder
        guard = study.guard if whole else None
        trials = schedule(chosen, asked, guard.trials if guard else 0, study.seed, participant)
        if not len(trials):
            raise InputError("None of these rays is among the protocol's pairs. Choose others.")
        order, stimuli = without_server(study, trials)
        config = client_config(study, asked, trials) | {"min_screen": None, "decline_url": ""}
        config |= {"title": "Try it yourself", "consent": [_CONSENT], "contact": ""}
        super().__init__(_config=config, _order=order, _stimuli=stimuli)
        shared: dict[str, Any] = {"name": study.name, "viewing": study.viewing, "seed": study.seed}
        self.study = Study(chosen, guard=guard, **shared)
        self._who = {"participant": participant, "stimuli_hash": study.stimuli_hash or ""}
        self.observe(self._summarise, "_answers")

    @property
    def finished(self) -> bool:
        return len(self._answers) == len(self._order)

    @property
    def trials(self) -> pd.DataFrame:
        """What was answered so far, a row a trial."""
        if not self._answers:
            raise InputError("No trial has been answered yet. Take the experiment first.")
        table = pd.DataFrame(self._answers).assign(**self._who)
        return read_trials(table) if self._protocol.forced_choice else read_responses(table)

    @property
    def responses(self) -> pd.DataFrame:
        """The thresholds so far, as a responses table."""
        return fit_trials(self.trials) if self._protocol.forced_choice else self.trials

    def save(self, folder: PathLike) -> Path:
        """Write `trials` into the folder. Each run has a file of its own, so none is lost."""
        table = self.trials
        name = f"{self._protocol.task}-{self._who['participant']}-{table['answered_at'][0]}"
        file = Path(folder).expanduser() / f"{file_name(name)}.csv"
        write_atomic(file, to_csv(table))
        return file

    def _summarise(self, change: Any) -> None:
        if not self.finished:
            return
        parts: list[Any] = []
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # the tables show bounds and missing intervals
                responses = self.responses
                parts.append(_thresholds(responses))
                parts.append(_kappas(evaluate(self.study, responses).kappa))
            parts.append("A measure that matched your eyes would score 1.")
        except InputError as error:
            parts.append(str(error))
        self._summary = parts


def _thresholds(responses: pd.DataFrame) -> list[list[str]]:
    rows = [["Image", "Direction", "Your threshold"]]
    for row in responses[responses["direction"] != GUARD].to_dict("records"):
        sign = "≥ " if row["gave_up"] else "≤ " * (row.get("bound") == "upper")
        error = f" (± {row['standard_error_db']:.1f} dB)" if row.get("bound") == "point" else ""
        rows.append([row["image"], row["direction"], sign + number(row["scale"]) + error])
    return rows


def _kappas(kappa: pd.DataFrame) -> list[list[str]]:
    rows = [["Image", "Measure", "Your kappa", "95% interval"]]
    for row in kappa[kappa["estimator"] == "kaplan_meier"].itertuples():
        ends = f"{number(row.ci_low)} to {number(row.ci_high)}" if row.ci_high >= 1 else "none"
        rows.append(
            [row.image, row.measure, "≥ " * (row.bound == "lower") + number(row.kappa), ends]
        )
    return rows
