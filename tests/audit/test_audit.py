import numpy as np
import pandas as pd
import pytest
import torch
from conftest import NETWORK, jndkit_here
from PIL import Image

import jndkit as jk
from jndkit.audit import audit


@pytest.mark.slow
def test_audit_changes_the_label_of_all_three_photographs(tmp_path, network, small_photos):
    folders = ["--out", tmp_path / "out", "--study", tmp_path / "next"]
    jndkit_here("audit", *small_photos, "--network", NETWORK, "--steps", 20, *folders)
    table, study = pd.read_csv(tmp_path / "out" / "audit.csv"), jk.load_study(tmp_path / "next")
    assert (table.status == "candidate").all() and (table.network == NETWORK).all()
    for row in table.itertuples():
        first, second = (
            jk.read_image(tmp_path / "out" / f) for f in (row.original_file, row.candidate_file)
        )
        assert (
            network.classify(first)[0] == row.label != row.new_label == network.classify(second)[0]
        )
        assert jk.distance(first, second, "visibility") == pytest.approx(row.distance, rel=1e-4)
        assert np.array_equal(study.ray(row.image, "candidate").at(1), second)
    assert (tmp_path / "out" / "report.html").read_text().count("data:image/png") == 12


def test_other_measures_budgets_and_a_classifier_that_never_yields(tmp_path, cat, network):
    Image.fromarray(cat[::3, ::3]).save(tmp_path / "=cat.png")
    pictures = [tmp_path / "=cat.png"]
    [row] = audit(pictures, tmp_path, network, "linf", 0.5, steps=20).itertuples()
    assert (row.status, row.distance) == ("over budget", 1)

    class Stubborn(torch.nn.Module):
        def forward(self, x):
            return x.mean((2, 3)) + torch.tensor([9, 0, 0])

    assert audit(pictures, tmp_path, Stubborn(), "ssim", steps=3).status.tolist() == [
        "no label change"
    ]
