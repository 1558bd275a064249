"""What experiment software saves that looks like an answer, and is something else."""

import re

import pandas as pd

from ..core import InputError, listing, warn
from ..responses import cells
from ..responses.either import psychopy_scores
from ..responses.tables import kept_rows, place, plain
from ..stimuli.protocol import GUARD

# Names as `plain` spells them, from PsychoPy, jsPsych, OpenSesame, E-Prime, Gorilla and people.
_HOLDS_THE_KEY = re.compile(r"response|resp|answer|choice|keys?|keypress|buttonpressed")
_HOLDS_THE_TIME = re.compile(r"(rt|responsetime|reactiontime|latency)(ms|s)?")
_MARKS_A_TIMEOUT = re.compile(r"timed?out|tooslow|toolate|noresponse")


def psychopy_outcome(table: pd.DataFrame) -> str | None:
    """PsychoPy's column that is to be read as `correct`; None if the table needs none.

    A conditions file often has a column `correct` that holds the right key. PsychoPy copies it into
    its data, beside its own score.
    """
    scores = psychopy_scores(table)
    if not scores:
        return None
    if "correct" not in table:
        if {"present", "response"} <= set(table.columns):
            return None
        if len(scores) > 1:
            raise InputError(
                f"The trials have no column correct. Several columns could hold it: "
                f"{listing(scores)}. Rename the right one, or pass a column mapping."
            )
        return scores[0]

    correct = _text(table["correct"])
    if correct[~cells.is_empty(correct)].isin(["true", "false"]).all():  # no key is called that
        return None
    if any(_agree(correct, _text(table[score])) for score in scores):
        return None
    of_right_keys = [score for score in scores if _scores_the_key(table, score, correct)]
    if len(of_right_keys) == 1:
        return of_right_keys[0]
    raise InputError(
        f"The column correct disagrees with {listing(scores)}, so it may hold the right key and "
        f"not the outcome. Say which column is the outcome, as in the mapping "
        f"{{'correct': {scores[0]!r}}}."
    )


def _text(column: pd.Series) -> pd.Series:
    return cells.texts(column).str.casefold()


def _agree(first: pd.Series, second: pd.Series) -> bool:
    """Whether two columns of text are equal wherever both are filled, and are so somewhere."""
    both = ~cells.is_empty(first) & ~cells.is_empty(second)
    return bool(both.any() and (first[both] == second[both]).all())


def _scores_the_key(table: pd.DataFrame, score: str, right_key: pd.Series) -> bool:
    """Whether `score` is 1 exactly where the key that was pressed is `right_key`."""
    component, _, _ = score.rpartition(".")
    keys = [name for name in table.columns if plain(name) == plain(f"{component}.keys")]
    if not keys:
        return False
    pressed = _text(table[keys[0]])
    matches = (pressed == right_key).map({True: "1", False: "0"})
    return _agree(matches.mask(cells.is_empty(pressed), ""), _text(table[score]))


def refuse_right_keys(table: pd.DataFrame) -> None:
    """Stop if `correct` holds the same letters as the keys that were pressed, such as y and n."""
    if "correct" not in table:
        return
    letters = set(_text(table["correct"]))
    if not all(len(letter) == 1 and letter.isalpha() for letter in letters):
        return
    for name in table.columns:
        if _HOLDS_THE_KEY.fullmatch(plain(name)) and letters <= set(_text(table[name])):
            raise InputError(
                f"The column correct holds the same keys as {name} ({listing(sorted(letters))}), "
                "so it may be the right key and not the outcome. Make it true where the answer "
                "was right, and false where it was wrong."
            )


def refuse_button_places(table: pd.DataFrame, column: str, their_name: str) -> None:
    """Stop if the answers are jsPsych's own record of a button, which is its place in the row."""
    if "trial_type" not in table or plain(their_name) not in ("response", "buttonpressed"):
        return
    by_button = _text(table["trial_type"]).str.contains("button")
    is_place = by_button & _text(table[column]).isin(["0", "1"])
    remedy = (
        f"jsPsych saves under {their_name} the place of the button, so 0 is the first button and "
        "need not mean no. Add a column that holds the answer as yes or no, and map that one."
    )
    cells.check(table, is_place, column, remedy)


def without_timeouts(table: pd.DataFrame, correct: pd.Series, score: str) -> pd.DataFrame:
    """Leave out the trials on which no answer came, which most software scores as errors.

    `score` is the file's own name for `correct`. A catch trial that timed out stays, as a miss.
    """
    signs = _signs_of_timeouts(table, correct, score)
    signs = signs[_text(table["direction"]) != GUARD].reindex(table.index, fill_value=False)
    timed_out = signs.any(axis=1)
    if timed_out.any():
        telling = signs.columns[signs.any()]
        first = place(table, timed_out.idxmax())
        warn(
            f"Time-outs are left out, and not counted as errors: {timed_out.sum()} of {len(table)} "
            f"trials, going by {listing(telling)}. The first: {first}."
        )
    return kept_rows(table, ~timed_out)


def _signs_of_timeouts(table: pd.DataFrame, correct: pd.Series, score: str) -> pd.DataFrame:
    """For each column that can show a time-out, a mask of those that it shows."""
    # PsychoPy and E-Prime name a column `<component>.<what>`.
    component, dot, _ = score.rpartition(".")
    kinds = {name: plain(name.removeprefix(component + dot)) for name in table.columns}
    records_keys = any(_HOLDS_THE_KEY.fullmatch(kind) for kind in kinds.values())

    signs = {}
    for name, kind in kinds.items():
        if _MARKS_A_TIMEOUT.fullmatch(kind):
            marked = _text(table[name]).isin(["true", "yes", "1"])
            if not marked.all():  # or else it is a setting, such as a limit of one second
                signs[name] = marked
        elif _HOLDS_THE_KEY.fullmatch(kind):
            words = cells.texts(table[name]).map(plain)
            missing = cells.is_empty(table[name]) | words.str.fullmatch(_MARKS_A_TIMEOUT.pattern)
            _warn_if_scored_right(table, name, missing, correct)
            signs[name] = _only_on_errors(table, missing, correct)
        elif _HOLDS_THE_TIME.fullmatch(kind) and not records_keys:  # a clock can fail by itself
            missing = cells.is_empty(table[name]) | _text(table[name]).isin(["0", "-1"])
            signs[name] = _only_on_errors(table, missing, correct)
        elif not dot and name.endswith(".keys"):  # the score's component is not known
            signs[name] = _only_on_errors(table, cells.is_empty(table[name]), correct)
    return pd.DataFrame(signs, index=table.index, dtype=bool)


def _only_on_errors(table: pd.DataFrame, missing: pd.Series, correct: pd.Series) -> pd.Series:
    """`missing`, for those participants who have an entry on every trial that they got right.

    For the others, the column belongs to another screen, or pressing no key was an answer.
    """
    people = cells.texts(table["participant"])
    ever_right_without = (missing & correct).groupby(people).transform("any")
    ever_filled = (~missing).groupby(people).transform("any")
    return missing & ever_filled & ~ever_right_without


def _warn_if_scored_right(
    table: pd.DataFrame, name: str, missing: pd.Series, correct: pd.Series
) -> None:
    people = cells.texts(table["participant"])
    ever_filled = (~missing).groupby(people).transform("any")
    right_without = missing & correct & ever_filled
    if right_without.any():
        warn(
            f"{right_without.sum()} trials have nothing under {name} and are scored as correct, so "
            "pressing no key is taken for an answer. If they are time-outs, remove them. The "
            f"first: {place(table, right_without.idxmax())}."
        )
