"""The ModelFest thresholds as a responses table."""

from pathlib import Path

import pandas as pd

_REPEATS = 4


def modelfest_responses(folder: Path, rays: list[tuple[str, str]]) -> pd.DataFrame:
    """An observer's threshold contrast is the geometric mean of their four repeats."""
    table = pd.read_csv(folder / "modelfest_data.csv", header=None, index_col=0)
    log_sensitivity = table.to_numpy().reshape(len(table), len(rays), _REPEATS).mean(axis=2)
    rows = [
        (observer, *ray, 10**-value, False)
        for observer, values in zip(table.index, log_sensitivity, strict=True)
        for ray, value in zip(rays, values, strict=True)
    ]
    return pd.DataFrame(rows, columns=["participant", "image", "direction", "scale", "gave_up"])
