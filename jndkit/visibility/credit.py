"""Which fit of `visibility` made a result, and whose data that fit rests on."""

from ._parameters import Fit

# The short forms of the citations in `jndkit.datasets`, which this package may not import.
AUTHORS = {
    "modelfest": "Carney et al. (1999)",
    "colorfest": "Wuerger, Watson and Ahumada (2002)",
    "wuerger2020_colour": "Wuerger et al. (2020)",
    "wuerger2020_light": "Wuerger et al. (2020)",
    "masking": "Foley (1994) and Gegenfurtner and Kiper (1992)",
    "zhang2022": "Zhang and Geisler (2022)",
    "goepfert2019": "Goepfert, Artelt, Wersing and Hammer (2020)",
    "midd": "Honda, Maeda and Fukushima (2023)",
}


def fit_credit(fit: Fit | None = None) -> str:
    """A sentence for a report, which names a fit (by default the bundled one) and its data."""
    if fit is None:
        fit = Fit.load()
    sources = dict.fromkeys(AUTHORS.get(name, name) for name in fit.fitted_on)
    if not sources:
        return f"visibility used the fit {fit.name}, whose file names no data."
    return f"visibility used the fit {fit.name}, to the data of {'; '.join(sources)}."
