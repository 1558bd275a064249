"""Where the two papers meet: people's thresholds and a network's labels on the same rays."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..analysis.estimators import survival
from ..analysis.rays import answers_by_image
from ..core import PathLike
from ..core.progress import counted
from ..core.results import Shown
from ..scoring import label_ladder, ladder, score, searched_labels
from ..study import Study, clean
from ._space import ToleranceSpace, check_share


@dataclass(frozen=True, eq=False, repr=False)
class Doppelgangers(Shown):
    """A network's adversarial Doppelgangers on a study's rays.

    Attributes
    ----------
    along : for each ray and scale: the label, whether it has `changed`, the `share_missing` of
        observers who would not notice, whether that makes it `invisible`, `linf` and the entropy
    """

    along: pd.DataFrame
    _figure = "jndkit.topology.plots:entropy_along"

    def readable(self) -> tuple[pd.DataFrame, str]:
        rates = self.fooling_rates()
        table = {"Attack": rates["attack"], "Rays fooled": rates["rays_fooled"]}
        caption = f"On how many of {rates['rays'][0]} rays each kind of attack changes the label."
        return pd.DataFrame(table).join(rates.filter(["responses", "network"])), caption

    @property
    def found(self) -> pd.DataFrame:
        """The images that get another label than their original, and are invisible."""
        rows = self.along[self.along["changed"] & self.along["invisible"]]
        return rows.drop(columns=["changed", "invisible", "interpolated"]).reset_index(drop=True)

    def fooling_rates(self, epsilon: float = 8) -> pd.DataFrame:
        """The share of rays, and of images, on which each kind of attack can change the label."""
        along, rows = self.along, []
        inside = along["linf"] <= epsilon
        for attack, allowed in {
            "invisible": along["invisible"],
            f"linf <= {epsilon:g}": inside,
            f"invisible, yet linf > {epsilon:g}": along["invisible"] & ~inside,
            f"linf <= {epsilon:g}, yet visible": inside & ~along["invisible"],
        }.items():
            rays = (along["changed"] & allowed).groupby([along["image"], along["direction"]]).any()
            rows.append(
                (attack, rays.sum(), len(rays), rays.mean(), rays.groupby("image").any().mean())
            )
        table = pd.DataFrame(
            rows, columns=["attack", "rays_fooled", "rays", "rate", "rate_by_image"]
        )
        return table.assign(**{m: along[m].iloc[0] for m in ("responses", "network") if m in along})


def doppelgangers(
    study: Study,
    responses: pd.DataFrame | PathLike | None = None,
    network: Any = None,
    share: float = 0.5,
    *,
    device: str = "auto",
    client: Any = None,
    every_scale: bool = False,
    progress: bool = False,
) -> Doppelgangers:
    """Label every scale of every ray, and set the labels against people's thresholds.

    An image is invisible if at least `share` of observers would miss it, by the Kaplan-Meier curve.
    Thresholds compare an image with the original only. For the entropy, jndkit assumes that two
    scales look the same if their difference would be invisible as a step from the original.

    Unless `every_scale` is set, a network that jndkit loads by name skips the stretches of an 8-bit
    ray where one label leads by far, and marks them `interpolated`. No Doppelganger is among them.
    """
    from ..networks import load_network

    check_share(share)
    cohort, classifier = clean(study, responses), load_network(network or study.network, device)
    # Scoring a DNN distance labels every ray too, in the cache that label_ladder reads.
    measure = "dnn_l2" if classifier.loaded_by_name and classifier.has_features else "linf"
    options = {"client": client, "every_scale": every_scale, "progress": progress}
    distances = score(study, cohort, measure, network=classifier, exact_answers=False, **options)
    parts, groups = [], [(image, g) for image, some in answers_by_image(cohort) for g in some]
    for image, group in counted(groups, "Labelling", len(groups), "ray", progress):
        ray, curve = (
            study.ray(image, group.direction),
            distances.curves[image, group.direction, measure],
        )
        scales = np.insert(curve.scales, 0, 0)
        times, unseen, _ = survival(group.scale, group.gave_up, group.weights)
        missing = np.insert(unseen[0], 0, 1)[np.searchsorted(times, scales, side="right")]
        # Past the largest scale that anybody saw, the answers say nothing.
        missing = np.where((scales > times[-1]) & (missing > 0), np.nan, missing)
        invisible = missing >= share - 1e-9
        if curve.interpolated.any():
            known = curve.scales[~curve.interpolated]
            along = searched_labels(ray, classifier, known, scales[invisible].max())
        else:
            along = label_ladder(ray, classifier, scales).assign(interpolated=False)
        along = along.join(ladder(ray, "linf", scales))
        same = np.abs(scales[:, None] - scales) <= scales[invisible].max()
        space = ToleranceSpace(same, np.gradient(scales))
        along = along.assign(
            changed=along["label"] != along["label"].iloc[0],
            share_missing=missing,
            invisible=invisible,
            entropy=space.conceptual_entropy(along["label"].to_numpy()),
        ).reset_index()
        along.insert(0, "direction", group.direction)
        along.insert(0, "image", image)
        parts.append(along)
    named = study.networks(classifier.name, "labels")
    return Doppelgangers(cohort.marked(pd.concat(parts, ignore_index=True), named))
