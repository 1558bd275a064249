"""Whether people tell attacked pictures from clean ones: the share correct, by attack."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtr, stdtrit

from ..analysis.estimators import wilson
from ..core import InputError, PathLike, Viewing, is_simulated, marked
from ..core.display import Display
from ..core.results import Shown, with_interval
from ..responses.either import holds_trials
from ..scoring import distance
from ..scoring.viewing import as_seen, measured
from ..stimuli.protocol import GUARD
from ..study import Study, load_study
from ..study.cleaning import as_given
from .pair_files import read_pairs
from .pairs import Images, picture

MARGIN = 0.1  # a share correct within this of a half counts as invisible
_COLUMNS = "attack correct ci_low ci_high d_prime d_prime_low d_prime_high p_equivalent verdict"


@dataclass(frozen=True, eq=False, repr=False)
class Detection(Shown):
    """What people saw of each attack.

    Attributes
    ----------
    summary : a row an attack: the share `correct` and `d_prime`, with 95% intervals over people
        and pictures; `p_equivalent`, of the test that the share is within `margin` of a half; the
        `verdict`; and the share that `visibility` `predicted`
    exclusions : `participant, reason` for the inattentive
    trials : those that count: `participant, attack, image, correct`
    """

    summary: pd.DataFrame
    exclusions: pd.DataFrame
    trials: pd.DataFrame
    margin: float
    conditions: str
    _figure = "jndkit.trials.plots:detection"

    def plan(self) -> pd.DataFrame:
        """With these pictures: the chance that so many people show an invisible attack to be so."""
        each = self.trials.groupby(["attack", "image", "participant"]).size().median()
        return people_needed(int(self.summary["pictures"].min()), int(each), self.margin)

    def readable(self) -> tuple[pd.DataFrame, str]:
        rows = self.summary
        shares, sizes = rows.iloc[:, 1:4], rows.iloc[:, 4:7]
        table = {"Attack": rows["attack"], "Correct (%)": with_interval(100 * shares, "{:.0f}")}
        table |= {"Pred.": (100 * rows["predicted"]).round().astype("Int64")}
        table |= {"d′": with_interval(sizes, "{:.1f}"), "Verdict": rows["verdict"]}
        caption = (
            f"{self.trials['participant'].nunique()} people, after {len(self.exclusions)} were "
            "excluded. Intervals are 95%, over people and pictures. 'Invisible' means within "
            f"{100 * self.margin:g} points of chance, by two one-sided tests at 5%. 'Pred.' is the "
            f"share correct that visibility predicts. {self.conditions}"
        )
        return pd.DataFrame(table).join(rows.filter(["responses"])), caption


def detection(
    source: Study | PathLike | pd.DataFrame,
    responses: pd.DataFrame | PathLike | None = None,
    margin: float = MARGIN,
    *,
    images: Images = None,
    viewing: Viewing | None = None,
) -> Detection:
    """People's accuracy on each attack, and whether it shows the attack visible, or invisible.

    Parameters
    ----------
    source : a study that `Comparison.study` wrote, with its own `responses` or those given; or
        same/different judgements, as `read_pairs` takes them, with a column `attack` or `method`
    margin : how far from a half the share correct of an invisible attack may lie
    images, viewing : of same/different judgements, as for `evaluate_pairs`
    """
    from ..visibility import share_noticing

    if not 0 < margin < 0.5:
        raise InputError(f"The margin is {margin!r}. Expected a share between 0 and 0.5, as 0.1.")
    if not isinstance(source, Study | pd.DataFrame) and (Path(source) / "study.toml").exists():
        source = load_study(source)
    if isinstance(source, Study):
        trials, reasons, conditions = _forced_choice(source, responses)
    else:
        trials, reasons, conditions = _same_different(read_pairs(source), images, viewing)
    if (trials := trials[~trials["participant"].isin(reasons)]).empty:
        raise InputError(
            f"No trial of an attack is left, after {len(reasons)} people were excluded."
        )
    rows = []
    for attack, group in trials.groupby("attack", sort=False):
        alarms, test = group["alarms"].mean(), share_test(group, margin)
        # For same/different, the share correct is the mean of hits and of correct rejections.
        shares = np.array(test[:3]) if np.isnan(alarms) else 2 * np.array(test[:3]) - 1 + alarms
        z = ndtri(np.clip([*shares, alarms], 0.5 / len(group), 1 - 0.5 / len(group)))
        sizes = np.sqrt(2) * z[:3] if np.isnan(alarms) else z[:3] - z[3]
        noticed = share_noticing(group["visibility"].to_numpy()).mean()
        predicted = 0.5 + noticed * (1 - np.nan_to_num(alarms)) / 2
        counts = group["participant"].nunique(), group["image"].nunique(), len(group)
        rows.append((attack, *test[:3], *sizes, *test[3:], predicted, *counts))
    columns = [*_COLUMNS.split(), "predicted", "people", "pictures", "trials"]
    exclusions = pd.DataFrame(sorted(reasons.items()), columns=["participant", "reason"])
    tables = (
        pd.DataFrame(rows, columns=columns),
        exclusions,
        trials.filter(["participant", "attack", "image", "correct"]),
    )
    summary, exclusions, kept = (marked(table, is_simulated(trials)) for table in tables)
    return Detection(summary, exclusions, kept, margin, conditions)


def share_test(trials: pd.DataFrame, margin: float) -> tuple[float, float, float, float, str]:
    """The share correct, its interval, the equivalence test's p and the verdict."""
    people, pictures = [pd.factorize(trials[name])[0] for name in ("participant", "image")]
    return _share_test(trials["correct"].to_numpy(float), people, pictures, margin)


def _share_test(
    correct: np.ndarray, people: np.ndarray, pictures: np.ndarray, margin: float
) -> Any:
    """People and pictures are both samples, so the variance is clustered both ways."""
    share, count = correct.mean(), len(correct)

    def variance(groups: np.ndarray) -> float:
        size = len(np.unique(groups))
        totals = np.bincount(groups, correct - share)
        return float(totals @ totals / count**2 * size / (size - 1)) if size > 1 else 0

    sizes = [size for size in (people.max() + 1, pictures.max() + 1) if size > 1]
    parts = [
        variance(groups) for groups in (people, pictures, people * (pictures.max() + 1) + pictures)
    ]
    both = parts[0] + parts[1] - parts[2] * (len(sizes) == 2)
    worth = share * (1 - share) / max(both, *parts, variance(np.arange(count)), 1e-300) or count
    freedom = min(sizes, default=max(count, 2)) - 1
    low, high = wilson(share, worth, stdtrit(freedom, 0.975))
    p = float(stdtr(freedom, (abs(share - 0.5) - margin) / np.sqrt((0.25 - margin**2) / worth)))
    verdict = "invisible" if p < 0.05 else "undecided" if low <= 0.5 <= high else "visible"
    return share, low, high, p, verdict


def people_needed(
    pictures: int, repeats: int, margin: float, sizes: Iterable[int] = (3, 5, 8, 12, 20, 40, 80)
) -> pd.DataFrame:
    """`participants, power`: how often 300 cohorts who only guess get the verdict "invisible"."""
    rng, rows = np.random.default_rng(0), []
    for size in sizes:
        people, shown, _ = np.indices((size, min(pictures, 200), repeats)).reshape(3, -1)
        guesses = (rng.integers(2, size=len(people)) for _ in range(300))
        rows.append(
            (size, np.mean([_share_test(g, people, shown, margin)[3] < 0.05 for g in guesses]))
        )
        if rows[-1][1] > 0.95:
            break
    return pd.DataFrame(rows, columns=["participants", "power"])


def _forced_choice(study: Study, responses: Any) -> tuple[pd.DataFrame, dict[str, str], str]:
    table = as_given(study, responses)
    if not holds_trials(table) or "present" in table:
        raise InputError("Expected forced-choice trials, with a column correct.")
    catch, reasons = table[table["direction"] == GUARD], {}
    if study.guard:
        for who in table["participant"].unique():
            own = catch["correct"][catch["participant"] == who]
            if (missed := (~own).sum()) > study.guard.misses:
                reasons[who] = f"missed {missed} of {len(own)} catch trials"
            elif len(catch) and len(own) < study.guard.trials:
                reasons[who] = f"answered {len(own)} of {study.guard.trials} catch trials"
    table = table[table["direction"] != GUARD].assign(alarms=np.nan, visibility=np.nan)
    had = measured(table[~table["participant"].isin(reasons)])
    for (image, attack, scale), rows in table.groupby(
        ["image", "direction", "scale"]
    ).groups.items():
        ray = as_seen(study, study.ray(image, attack), np.append(had, np.nan))
        viewing = ray.viewing or study.viewing
        table.loc[rows, "visibility"] = distance(
            ray.origin, ray.at(scale), "visibility", viewing=viewing
        )
    order = table["direction"].map(study.directions.index).sort_values(kind="stable").index
    shown = str(Display(study.viewing, study.protocol.magnification))
    if not np.isnan(had).all():
        shown = (
            f"Display: measured, at a median of {np.nanmedian(had):.3g} picture pixels a degree."
        )
    return table.loc[order].rename(columns={"direction": "attack"}), reasons, shown


def _same_different(table: pd.DataFrame, images: Images, viewing: Viewing | None) -> Any:
    if not (named := table.filter(["attack", "method"]).columns.tolist()):
        raise InputError("The judgements need a column attack, or method, that names each attack.")
    scores: dict[Any, float] = {}
    for key in table.groupby(["reference", "image"]).groups:
        first, second = (picture(table, images, name) for name in key)
        scores[key] = distance(first, second, "visibility", viewing=viewing)
    seen = pd.MultiIndex.from_frame(table[["reference", "image"]]).map(scores).to_numpy(float)
    same, changed = table[seen == 0], table.assign(visibility=seen)[seen > 0]
    if same.empty:
        raise InputError(
            "Without pairs of identical pictures, 'different' cannot be told from a guess."
        )
    alarms = same.groupby("participant")["different"].mean()
    reasons = dict.fromkeys(
        set(changed["participant"]) - set(alarms.index), "saw no identical pair"
    )
    reasons |= _inattentive(alarms, changed)
    own = changed["participant"].map(alarms)
    trials = changed.assign(attack=changed[named[0]], image=changed["reference"], alarms=own)
    trials["correct"] = (changed["different"] + 1 - own) / 2
    return trials, reasons, str(Display.of(viewing, None, None, None))


def _inattentive(alarms: pd.Series, changed: pd.DataFrame) -> Mapping[str, str]:
    """Those who call half of the identical pairs different, or miss half of the obvious ones."""
    by_pair = changed.groupby(["reference", "image"])["different"]
    others = by_pair.transform("size") - 1
    obvious = (others >= 4) & (by_pair.transform("sum") - changed["different"] >= 0.85 * others)
    hits = changed[obvious].groupby("participant")["different"].agg(["mean", "size"])
    missing = hits["mean"][(hits["size"] >= 4) & (hits["mean"] <= 0.5)]
    reasons = {
        who: f"missed {1 - r:.0%} of the pairs that nearly all others saw"
        for who, r in missing.items()
    }
    return reasons | {
        who: f"called {r:.0%} of identical pairs different"
        for who, r in alarms[alarms >= 0.5].items()
    }
