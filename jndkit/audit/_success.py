"""Whether attacks fooled the model that they were made for. Importing this loads torch."""

import numpy as np

from ..networks import NetworkLike, load_network
from ..stimuli import project
from ._classifier import Classifier
from ._label_files import LabelsLike
from ._labels import labels_for
from ._pairs import Pair
from .picture_sets import PictureSet, is_eight_bit


class AttackedModel:
    """A classifier, and the true `labels` of the clean pictures."""

    def __init__(
        self, model: NetworkLike, device: str, clean: PictureSet, labels: LabelsLike | None
    ) -> None:
        self.classifier = Classifier(load_network(model, device), clean[0])
        self.labels = labels_for(clean, labels, self.classifier.class_count)
        if self.labels.classes is not None:
            self.classifier.check_labels(self.labels.classes)

    def tried(self, pair: Pair, index: int) -> dict[str, object]:
        """The columns of `Comparison.pairs` that need a model, for the clean picture `index`."""
        predicted = self._label(pair.clean)
        label = predicted if self.labels.classes is None else int(self.labels.classes[index])
        new_label = self._label(pair.attacked)
        success = predicted == label and new_label != label
        undone = False
        if success and not is_eight_bit(pair.attacked):
            undone = self._label(project(pair.attacked)) == label
        return {
            "label": label,
            "predicted": predicted,
            "new_label": new_label,
            "success": success,
            "undone by rounding": undone,
        }

    def _label(self, picture: np.ndarray) -> int:
        return self.classifier.label(self.classifier.planes(picture))
