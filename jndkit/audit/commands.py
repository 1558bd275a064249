"""The commands for attacks and classifiers."""

import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
import typer

from ..core import InputError, Viewing
from ..core.display import Display
from ..experiment.new import FITS_A_LAPTOP
from ..reporting.options import (
    Centimetres,
    Csv,
    Device,
    Features,
    Magnification,
    MaxSide,
    Mean,
    Measures,
    Network,
    Out,
    PairStudy,
    PixelsPerDegree,
    Scheduler,
    Screen,
    Size,
    show,
    stated,
)
from ..reporting.parameters import amount, names
from . import comparison


def compare(
    clean: Annotated[Path, typer.Argument(metavar="CLEAN_DIR")],
    attacks: Annotated[list[Path], typer.Argument(metavar="ATTACK_DIR...")],
    measures: Measures = "visibility,linf,l2",
    out: Out = Path("results/compare"),
    study: PairStudy = None,
    magnification: Magnification = None,
    screen: Screen = None,
    distance_cm: Centimetres = None,
    network: Network = None,
    mean: Mean = None,
    std: Mean = None,
    size: Size = None,
    features: Features = None,
    device: Device = "auto",
    csv: Csv = False,
) -> None:
    """Predict how many people would notice each attack. Pictures are matched by file name."""
    from .reports import write_comparison

    short = [folder.resolve().name for folder in attacks]
    named = {n if short.count(n) == 1 else str(f): f for n, f in zip(short, attacks, strict=True)}
    options: dict[str, Any] = {"magnification": magnification, "screen": screen, "device": device}
    options |= {"distance_cm": distance_cm, "progress": sys.stderr.isatty()}
    network = stated(network, mean=mean, std=std, size=size, features=features)
    result = comparison.compare(clean, named, measures, network=network or "auto", **options)
    show(result.summary, csv) if csv else print(result)
    print(write_comparison(result, out), file=sys.stderr if csv else sys.stdout)
    if study:
        _announce_study(result.study(study), result.plan())


def audit(
    images: Annotated[list[Path], typer.Argument(metavar="IMAGE... | DIR")],
    network: Network = None,
    mean: Mean = None,
    std: Mean = None,
    size: Size = None,
    features: Features = None,
    measure: Annotated[str, typer.Option(help="What the search keeps small.")] = "visibility",
    budget: Annotated[
        float | None, typer.Option(help="The most a candidate may score; 1 for visibility.")
    ] = None,
    labels: Annotated[Path | None, typer.Option(help="For a folder: `image, label`.")] = None,
    budgets: Annotated[str | None, typer.Option(help="For a folder. Default: 0.5,1,2.")] = None,
    out: Out = Path("results/audit"),
    study: PairStudy = None,
    steps: Annotated[int, typer.Option(help="More steps find fainter changes.")] = 80,
    max_side: MaxSide = FITS_A_LAPTOP,
    pixels_per_degree: PixelsPerDegree = 40,
    magnification: Magnification = None,
    screen: Screen = None,
    distance_cm: Centimetres = None,
    device: Device = "auto",
    scheduler: Scheduler = None,
) -> None:
    """The least visible change of label for some pictures, or accuracy by budget for a folder."""
    from . import candidate_study, robustness
    from .candidates import audit as search
    from .reports import BRIEF_COLUMNS, write_robustness

    network = stated(network, mean=mean, std=std, size=size, features=features) or "auto"
    viewing = None if pixels_per_degree == 40 else Viewing(pixels_per_degree=pixels_per_degree)
    shown: Any = {"viewing": viewing, "magnification": magnification, "screen": screen}
    display = Display.of(**(shown := shown | {"distance_cm": distance_cm}))
    options: dict[str, Any] = {"device": device, "progress": sys.stderr.isatty()}
    if len(images) == 1 and images[0].is_dir():
        if not (budgets or budget or measure == "visibility"):
            raise InputError(f"Give --budgets for {measure}, in 0-255 units, such as 2,4,8.")
        limits = [amount("budgets", b) for b in names(budgets or str(budget or "0.5,1,2"))]
        options |= {"steps": (steps + 1) // 2, "client": scheduler, **shown}
        result = robustness(network, images[0], labels, limits, measure, **options)
        print(f"{result}\n{write_robustness(result, out)}")
        if study:
            _announce_study(result.study(study))
        return
    if labels or budgets or scheduler:
        raise InputError("--labels, --budgets and --scheduler go with one folder of pictures.")
    options |= {"steps": steps, "max_side": max_side, "viewing": display.viewing}
    show(search(images, out, network, measure, budget, **options)[BRIEF_COLUMNS], False)
    print(f"{display}\n{out / 'report.html'}")
    if study:
        _announce_study(candidate_study(out, study, pairs=display))


def _announce_study(folder: Path, plan: pd.DataFrame | None = None) -> None:
    advice = f"Edit {folder / 'consent.txt'}, then run: jndkit serve {shlex.quote(str(folder))}"
    if plan is not None:
        enough = plan[plan["power"] >= 0.8]
        people, power = (enough.iloc[0] if len(enough) else plan.iloc[-1]).to_numpy()
        advice += (
            f"\nIf an attack is invisible, {people:.0f} people show it {power:.0%} of the time."
        )
    print(advice, file=sys.stderr)
    print(folder)
