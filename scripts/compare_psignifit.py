"""Fit the same simulated observers with jndkit and with psignifit, and compare values and time.

psignifit (GPL) is no dependency. Install it apart:

    pip install --no-deps --target /tmp/peers psignifit
    PYTHONPATH=/tmp/peers python scripts/compare_psignifit.py
"""

import time
import warnings

import numpy as np
import pandas as pd
import psignifit

import jndkit as jk
from jndkit.responses.answers import DB
from jndkit.trials.psychometric import weibull

OBSERVERS, LEVELS, REPEATS = 48, np.geomspace(3, 40, 8), 30


def main() -> None:
    rng = np.random.default_rng(0)
    true = np.exp(rng.uniform(np.log(7), np.log(17), OBSERVERS))
    scale = np.repeat(LEVELS, REPEATS)
    correct = rng.random((OBSERVERS, len(scale))) < weibull(scale, true[:, None], 3, lapse=0.02)
    trials = pd.concat(
        pd.DataFrame({"participant": who, "image": "a", "direction": "b", "scale": scale}).assign(
            correct=outcomes
        )
        for who, outcomes in enumerate(correct)
    )
    started = time.process_time()
    ours = np.log(jk.fit_trials(trials)["scale"].to_numpy())
    between, theirs = time.process_time(), []
    for hits in correct.reshape(OBSERVERS, len(LEVELS), REPEATS).sum(axis=2):
        blocks = np.column_stack([np.log(LEVELS), hits, np.full(len(LEVELS), REPEATS)])
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            result = psignifit.psignifit(blocks, experiment_type="2AFC", sigmoid="weibull")
        theirs.append(result.parameter_estimate["threshold"])
    seconds = between - started, time.process_time() - between

    print(f"{OBSERVERS} simulated observers, {len(scale)} trials each")
    for name, found, taken in zip(("jndkit", "psignifit"), (ours, theirs), seconds, strict=True):
        print(f"{name}: {summary(found - np.log(true))}, {taken / OBSERVERS:.3f} s a curve")
    print(f"jndkit less psignifit: {summary(ours - theirs)}")


def summary(logs: np.ndarray) -> str:
    return f"mean {DB * logs.mean():+.2f} dB, RMS {DB * np.sqrt(np.mean(logs**2)):.2f} dB"


if __name__ == "__main__":
    main()
