"""From the tables that earlier stages wrote, back to what the next stage works with."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from .. import analysis
from ..core import read_bytes
from ..core.tables import networks_of
from ..responses import cells
from ..responses.answers import COLUMNS
from ..responses.tables import read_table
from ..scoring import Distances, score
from ..scoring.curve import Curve
from ..study import Cohort, Study
from ..study.cleaning import clean, cohort_of, matched
from . import _rays
from ._setup import Setup
from .record import STIMULI, Record, current, records, steady, table_hash

_LADDER_KEY = ["image", "direction", "measure"]
_ANSWER_KEY = ["participant", "image", "direction"]


class EarlierStages:
    """The tables of the notebooks before this one. A notebook gets it as `run.earlier`.

    Each method reads a table as its stage wrote it, with any edit made there or by hand. If that
    table is missing or not current, the method says so and computes it by jndkit's own rules, which
    may take minutes. A second call returns the same object at once.

    Parameters
    ----------
    setup : Setup
        The study and the settings, with which a table must have been made.
    folder : Path
        The results folder.
    record : Record
        This notebook's record, in which each table that it reads is noted.
    say : callable
        Takes a sentence for the reader.
    """

    def __init__(
        self, setup: Setup, folder: Path, record: Record, say: Callable[[str], None]
    ) -> None:
        self._setup = setup
        self._folder = folder
        self._record = record
        self._say = say
        self._thresholds: pd.DataFrame | None = None
        self._cohort: Cohort | None = None
        self._distances: Distances | None = None
        self._kappa: pd.DataFrame | None = None

    def thresholds(self) -> pd.DataFrame:
        """Get the answers as thresholds. For trials, these are the fits of notebook 01b.

        Returns
        -------
        DataFrame
            A row for each threshold, as `jndkit.read_responses` gives it.
        """
        if self._thresholds is None:
            if self._setup.has_trials() and self._is_current("01b_forced_choice", "fitted"):
                fitted = read_table(self._file("fitted"), COLUMNS)
                self._thresholds = matched(self._setup.study, fitted)
            else:
                self._thresholds = self._setup.read_thresholds()
        return self._thresholds

    def cohort(self) -> Cohort:
        """Get the answers that count, from notebook 02.

        Returns
        -------
        Cohort
        """
        if self._cohort is None:
            study = self._setup.study
            if self._is_current("02_cleaning", "answers"):
                self._cohort = _read_cohort(study, self.thresholds(), self._file("answers"))
            else:
                self._cohort = clean(study, self.thresholds())
        return self._cohort

    def distances(self) -> Distances:
        """Get the distance of each answer and the ladder of each ray, from notebook 03.

        Returns
        -------
        Distances
        """
        if self._distances is None:
            setup = self._setup
            if self._is_current("03_distances", "distances", "ladders"):
                self._distances = _read_distances(
                    setup.study, self.thresholds(), self._file("distances"), self._file("ladders")
                )
            else:
                self._distances = score(
                    setup.study, self.cohort(), setup.measures, progress=True, **setup.compute
                )
        return self._distances

    def kappa(self) -> pd.DataFrame:
        """Get kappa with its interval and noise floor, from notebook 04.

        Returns
        -------
        DataFrame
            As `jndkit.analysis.kappa` gives it.
        """
        if self._kappa is None:
            if self._is_current("04_censored_analysis", "kappa"):
                self._kappa = _read_typed(
                    self._file("kappa"),
                    text=["image", "measure"],
                    numeric=["kappa", "ci_low", "ci_high", "noise_floor"],
                )
            else:
                self._kappa = analysis.kappa(self.distances())
        return self._kappa

    def _edited_rays(self) -> bytes | None:
        """The rays that notebook 01 added or changed, packed, if it ran with these settings."""
        folder = self._setup.out / self._setup.study.name
        file = folder / _rays.FILE
        with steady(folder):
            stimuli = records(folder).get(STIMULI)
            packed = read_bytes(file) if file.exists() else None
        if stimuli is None or not stimuli.inputs.get("rays_sha256"):
            return None
        if packed and stimuli.agrees(self._record):
            return packed
        self._say(
            f"The rays that you edited in {STIMULI} were made with other settings, inputs or "
            "code, so the study's own are used here. Run it again to use yours."
        )
        return None

    def _file(self, name: str) -> Path:
        return self._folder / "tables" / f"{name}.csv"

    def _is_current(self, stage: str, *names: str) -> bool:
        """Whether `stage` wrote these tables with this run's settings. If not, it says why."""
        self._setup.read_answers()  # they are among the settings
        current_records = current(self._folder, self._record)
        files = [f"tables/{name}.csv" for name in names]
        hashes = {file: table_hash(self._folder, current_records, file) for file in files}
        self._record.read.update(hashes)

        name = names[0]
        if None in hashes.values():
            why = "is missing"
            if self._file(name).exists():
                why = "was made with other settings, inputs or code"
            self._say(
                f"The table {name} of {stage} {why}, so it is made afresh here, by jndkit's own "
                f"rules. If you have edited {stage}, run it first."
            )
            return False
        as_written = current_records[stage].written
        if any(hashes[file] != as_written[file] for file in files):
            self._say(f"The table {name} was edited after {stage} wrote it. The edit is used.")
        return True


def _read_cohort(study: Study, thresholds: pd.DataFrame, file: Path) -> Cohort:
    """Whoever is in `thresholds` and not in the file counts as excluded."""
    answers = matched(study, read_table(file, COLUMNS))
    left_out = sorted(set(thresholds["participant"]) - set(answers["participant"]))
    exclusions = pd.DataFrame({"participant": left_out, "reason": f"not in {file.name}"})
    return cohort_of(study, answers, exclusions)


def _read_distances(
    study: Study, thresholds: pd.DataFrame, distances_file: Path, ladders_file: Path
) -> Distances:
    cohort = _read_cohort(study, thresholds, distances_file)
    ladders = _read_typed(
        ladders_file, text=[*_LADDER_KEY, "stepped"], numeric=["scale", "distance"]
    )

    at_answers = {}
    for measure in ladders["measure"].unique():
        # A measure that is named like a column of the answers was written with a suffix.
        column = f"{measure}_distance" if measure in COLUMNS else measure
        at_answers[measure] = cells.numbers(cohort.answers, column)

    # The table of distances leaves out the answers' other columns, such as their standard errors.
    other_columns = thresholds.drop(columns=["scale", "gave_up"]).drop_duplicates(_ANSWER_KEY)
    answers = cohort.answers[COLUMNS].merge(other_columns, how="left", on=_ANSWER_KEY)

    networks = networks_of(ladders)
    return Distances(
        study=study,
        cohort=dataclasses.replace(cohort, answers=answers),
        at_answers=pd.DataFrame(at_answers),
        network=networks[0] if networks else None,
        curves=_curves(ladders),
    )


def _curves(ladders: pd.DataFrame) -> dict[tuple[str, str, str], Curve]:
    is_stepped = cells.flags(ladders, "stepped", False)
    curves = {}
    for key, rows in ladders.groupby(_LADDER_KEY, sort=False):
        stepped = is_stepped[rows.index[0]]
        curves[key] = Curve(rows["scale"].to_numpy(), rows["distance"].to_numpy(), stepped)
    return curves


def _read_typed(file: Path, text: list[str], numeric: list[str]) -> pd.DataFrame:
    """A table that must have these columns. A spreadsheet may have saved it in its own way."""
    table = read_table(file, [*text, *numeric])
    table = table.assign(**{name: cells.numbers(table, name) for name in numeric})
    table.attrs = {}
    return table
