import dataclasses

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import jndkit as jk
from jndkit import visibility
from jndkit.core.pixels import from_linear, to_linear
from jndkit.visibility import Fit, Visibility, share_noticing, stages

GREY = np.full((96, 96, 3), 128.0)


def grating(cycles_a_pixel, colour=(1, 1, 1)):
    return (
        np.cos(2 * np.pi * cycles_a_pixel * np.arange(96))[:, None, None]
        * np.ones((96, 1))
        * colour
    )


def seen(reference, change, **viewing):
    return jk.distance(
        reference, np.clip(reference + change, 0, 255), "visibility", viewing=jk.Viewing(**viewing)
    )


@pytest.mark.slow
def test_one_is_just_noticeable():
    study = jk.load_study("modelfest")
    scales = np.exp(
        np.log(study.responses.set_index("direction").scale).groupby("direction").mean()
    )
    rays = [(study.ray("grey", name), scale) for name, scale in scales.items()]
    scores = [
        jk.distance(ray.origin, ray.at(a), "visibility", viewing=study.viewing) for ray, a in rays
    ]
    assert np.exp(np.log(scores).mean()) == pytest.approx(1, abs=0.03)


def test_it_behaves_like_early_vision(rng):
    fine, coarse, noise = grating(0.4), grating(0.08), rng.normal(0, 2, GREY.shape)
    assert seen(GREY, fine, pixels_per_degree=100) < seen(GREY, fine) / 4 < seen(GREY, coarse) / 16
    assert seen(GREY + rng.normal(0, 20, (96, 96, 1)).clip(-99, 99), noise) < seen(GREY, noise) / 2
    isoluminant = (3.36, -1, 0)
    assert seen(GREY, grating(0.4, isoluminant)) < seen(GREY, grating(0.02, isoluminant)) / 3
    assert seen(GREY, 2 * coarse) == pytest.approx(2 * seen(GREY, coarse), rel=0.01)
    texture = 30 * coarse
    # A strong pattern that is gone does not mask its own loss.
    assert seen(GREY + texture, -texture) > 10 * Fit.load().parameters.half_noticed


def test_dim_light_hides_fine_patterns_first():
    def kept(change):
        dim, bright = (seen(GREY, change, peak_luminance=w, ambient_lux=0) for w in (1, 200))
        return dim / bright

    assert kept(grating(0.2)) < kept(grating(0.02)) / 2 < 0.4
    quarter, whole = (seen(GREY, grating(0.2), peak_luminance=w, ambient_lux=0) for w in (0.25, 1))
    assert whole / quarter == pytest.approx(2, rel=0.03)  # the square-root law


def test_masking_nears_webers_law_and_spares_colour(rng):
    noise = np.kron(rng.uniform(-1, 1, (24, 24)), np.ones((4, 4)))[..., None]

    # The margins of safety limit masking on purpose, so they are off here.
    fitted = dataclasses.replace(Fit.load().parameters, unmasked=0, speck=0)

    def on(contrast, pattern):
        light = to_linear(GREY) * (1 + contrast * noise)
        changed = from_linear(light + 1e-3 * pattern)
        return Visibility(parameters=fitted).score(from_linear(light), changed)

    assert 1.6 < on(0.3, grating(0.08)) / on(0.6, grating(0.08)) < 2  # Weber's law is 2
    isoluminant = grating(0.08, (3.36, -1, 0))
    assert on(0.3, isoluminant) / on(0, isoluminant) > 3 * on(0.3, grating(0.08)) / on(
        0, grating(0.08)
    )


def test_an_edge_hides_less_than_a_texture_and_only_nearby():
    def spot(column):
        y, x = np.indices((96, 96))
        return 2 * np.exp(-((y - 48) ** 2 + (x - column) ** 2) / 50)[..., None] * grating(0.125)

    edge = GREY + 20 * np.sign(np.arange(96) - 47.5)[:, None, None]
    stripes = GREY + 20 * np.sign(grating(0.125) + 1e-9)
    assert seen(edge, spot(48)) > 1.5 * seen(stripes, spot(48))
    away = np.roll(spot(48), 32, axis=0)
    assert seen(edge, away) > 0.8 * seen(GREY + 20, away)


@pytest.mark.parametrize("fit", [Fit.load(), Fit.load("v1")], ids=["bundled", "v1"])
def test_autocast_changes_nothing_and_no_float64_is_needed(fit):
    class NoDoubles(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), options=None):
            result = function(*arguments, **(options or {}))
            assert getattr(result, "dtype", None) not in (torch.float64, torch.complex128), function
            return result

    torch.manual_seed(0)
    reference, model = torch.rand(1, 3, 32, 32), Visibility(parameters=fit.parameters)
    image = (0.9 * reference).requires_grad_()
    with torch.autocast("cpu"):
        mixed = model(reference, image)
    expected = model(reference, image)
    assert mixed == expected
    assert model(reference, image.half()).item() == pytest.approx(expected.item(), rel=0.01)
    with NoDoubles():
        model(reference, image).sum().backward()
    assert image.grad.isfinite().all() and image.grad.any()


def test_both_inputs_are_checked_at_both_ends_and_an_attack_may_overshoot():
    reference, model = torch.full((1, 3, 64, 64), 0.1), Visibility()
    image = reference.clone()
    image[..., 16:48, 16:48] = 0.45
    for first, second, named in [
        (2 * reference - 1, 2 * image - 1, "reference runs from -0.8"),
        (reference, 2 * image - 1, "image runs from -0.8"),
        (reference, 255 * image, "image runs from 25.5"),
        (255 * reference, image, "reference runs from 25.5"),
        (reference, image * torch.nan, "image runs from nan"),
    ]:
        with pytest.raises(jk.InputError, match=named):
            model(first, second)
    ends = torch.linspace(0, 1, 64).expand(1, 3, 64, 64)
    assert 1 < model(ends, ends + 16 / 255 * torch.sign(ends - 0.5)) < np.inf
    wide = Visibility(data_range=255)(255 * reference, 255 * image)
    assert wide.item() == pytest.approx(model(reference, image).item(), rel=1e-4)


def test_tiles_give_the_map_of_one_piece(cat, rng, monkeypatch):
    picture = np.tile(cat[::2, ::2], (2, 3, 1))
    changed = np.clip(picture + rng.normal(1, 3, picture.shape), 0, 255)
    monkeypatch.setattr(visibility.model, "_SMALL", 0)
    whole = visibility.visibility_map(picture, changed, 16)
    monkeypatch.setattr(visibility.model, "_WHOLE", 0)
    monkeypatch.setattr(visibility.model, "_TILE", 160)
    tiled = visibility.visibility_map(picture, changed, 16)
    assert not np.array_equal(tiled, whole)
    np.testing.assert_allclose(tiled, whole, rtol=0.04)  # the worst is at the picture's edge
    assert tiled.max() == pytest.approx(whole.max(), rel=0.01)


def test_map_peaks_where_the_change_is():
    changed = GREY.copy()
    changed[70:76, 20:26] += 9
    where = visibility.visibility_map(GREY, changed)
    assert where.shape == (96, 96)
    assert where.max() == pytest.approx(jk.distance(GREY, changed, "visibility"))
    assert np.unravel_index(where.argmax(), where.shape) == pytest.approx((72, 22), abs=4)


def test_module_is_batched_and_differentiable(cat):
    torch.manual_seed(0)
    model, reference = Visibility(), torch.tensor(cat[:40, :50] / 255).permute(2, 0, 1)[None]
    with torch.inference_mode():
        model(reference, reference * 0.9)  # filters made here must still serve gradients
    batch = (
        reference + torch.tensor([0, 0.01, 0.03]).view(3, 1, 1, 1) * torch.randn(3, 3, 40, 50)
    ).requires_grad_()
    scores = model(reference, batch)
    assert scores[0] == 0 < scores[1] < scores[2]
    torch.testing.assert_close(
        scores, torch.cat([model(reference, image[None]) for image in batch])
    )
    scores.sum().backward()
    assert not batch.grad[0].any()
    step = 1e-7 * torch.randn_like(batch)
    slope = (model(reference, batch + step) - model(reference, batch - step))[1:].sum() / 2
    assert slope.item() == pytest.approx((batch.grad * step).sum().item(), rel=1e-3)
    with pytest.raises(jk.InputError, match="data_range"):
        model(255 * reference, 255 * batch)


@pytest.mark.parametrize("shape", [(1, 1), (5, 300), (33, 17)])
def test_any_size_works(shape):
    assert 0 < jk.distance(np.full(shape, 20), np.full(shape, 60), "visibility") < np.inf


def test_blind_spot_scores_under_one_yet_beats_plain_noise(cat, rng):
    picture = cat[100:164, 60:124]
    change = visibility.blind_spot(picture, steps=25).astype(float) - picture
    assert (
        seen(picture, change)
        < 1
        < seen(picture, rng.permutation(change.ravel()).reshape(change.shape))
    )


def test_a_little_lost_detail_shows_less_than_added_noise_but_a_lot_is_plain(rng):
    grain = rng.normal(0, 1, (96, 96, 1)) * np.ones(3)
    other = rng.normal(0, 1, (96, 96, 1)) * np.ones(3)
    assert seen(GREY + 6 * grain, -3 * grain) < 0.7 * seen(GREY + 6 * grain, 3 * other)
    assert share_noticing(seen(GREY + 25 * grain.clip(-4, 4), -25 * grain.clip(-4, 4))) > 0.9


def test_dots_in_the_dark_beside_an_edge_no_longer_pass():
    wall = np.full((96, 96, 3), 5.0)
    wall[:, 48:] = 250
    dotted = wall.copy()
    dotted[8::8, 46] = 65
    assert jk.distance(wall, dotted, "visibility=v2") < 1
    assert jk.distance(wall, dotted, "visibility") > 1.5


def test_the_stages_take_the_arguments_that_released_notebooks_give_them():
    p = dataclasses.replace(Fit.load().parameters, speck=0)  # those notebooks know of no specks
    model = Visibility(parameters=p)
    reference = torch.rand(1, 3, 48, 48, generator=torch.Generator().manual_seed(0))
    image = 0.95 * reference
    before = model.light(reference)
    after = model.light(image)

    change, texture, luminance = stages.contrasts(before, after, model.display, p)
    octaves = stages.octaves(change, texture, luminance, model.display, p)
    blocks = stages.responses(before, after, model.display, p)
    by_gaze = stages.pooling(blocks, model.display, p)

    assert len(stages.masking(octaves, p)) == blocks.shape[1]
    assert by_gaze[0, :12, :12].max().item() == pytest.approx(model(reference, image).item())
