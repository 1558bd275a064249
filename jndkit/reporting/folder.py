"""A results folder. It holds one run: what was made with other settings is taken out of it."""

from pathlib import Path

from ..core import InputError, sha256, write_atomic
from . import locks
from ._report import publish
from .record import RECORDS, Record, current, records, steady

_RESULT_FOLDERS = ("tables", "figures", "stimuli")  # the only places that files are taken from
_OWN_ANSWERS = "tables/my_responses.csv"  # given by the reader in notebook 09, and never remade


def save(folder: Path, notebook: str, record: Record, *, starting: bool) -> None:
    """Store a notebook's record, and take out what no longer belongs to the run.

    `starting` is true the first time that this run of the notebook saves.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with steady(folder):
        if not starting and notebook not in current(folder):
            raise InputError(
                f"Since {notebook} began, another notebook has changed what it rests on in "
                f"{folder}. Run all its cells again."
            )
        locks.hold(folder, notebook)
        removed = _remove_other_runs(folder, notebook, record, starting)
        write_atomic(folder / RECORDS / f"{notebook}.json", record.model_dump_json())

        if record.finished:
            # Until now, the tables that later stages read might yet have come out the same.
            stale = records(folder).keys() - current(folder).keys() - {notebook}
            for other in stale:
                _remove(folder, other, executed_too=True)
        if removed or starting or record.finished:
            publish(folder)
        if record.finished:
            locks.release(folder, notebook)


def _remove_other_runs(folder: Path, notebook: str, record: Record, starting: bool) -> list[str]:
    """Remove this notebook's last run, and the notebooks that had other settings. Returns them."""
    outdated = []
    for name, stored in records(folder).items():
        if name == notebook:
            if starting:
                outdated.append(name)
        elif not stored.agrees(record):
            outdated.append(name)

    for name in outdated:  # all are checked first, so that a refusal loses nothing
        locks.refuse_if_running(folder, name)
    for name in outdated:
        _remove(folder, name, executed_too=name != notebook)
    return outdated


def _remove(folder: Path, notebook: str, *, executed_too: bool) -> None:
    """Edited files, and a reader's answers, are never deleted: they move to `replaced/`."""
    for name, as_written in records(folder)[notebook].written.items():
        file = folder / name
        if Path(name).parent.as_posix() not in _RESULT_FOLDERS or not file.exists():
            continue
        now = sha256(file)
        if now != as_written or name == _OWN_ANSWERS:
            write_atomic(folder / "replaced" / f"{now[:8]}_{file.name}", file.read_bytes())
        file.unlink()
    if executed_too:
        (folder / "notebooks" / f"{notebook}.ipynb").unlink(missing_ok=True)
    (folder / RECORDS / f"{notebook}.json").unlink()
