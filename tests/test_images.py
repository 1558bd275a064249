import struct
import zlib

import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageCms, PngImagePlugin

import jndkit as jk

DEEP = np.array([[0, 200, 256, 32768, 65535]], np.uint16)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("encode", [imagecodecs.png_encode, imagecodecs.tiff_encode])
def test_sixteen_bits_are_rounded(tmp_path, encode, channels):
    values = DEEP if channels == 1 else np.dstack([DEEP] * 3)
    options = {"photometric": "rgb"} if encode is imagecodecs.tiff_encode and channels == 3 else {}
    (tmp_path / "deep").write_bytes(encode(values, **options))
    assert jk.read_image(tmp_path / "deep").tolist() == [[[v] * 3 for v in (0, 1, 1, 128, 255)]]


@pytest.mark.parametrize("suffix", ["jpg", "png", "tiff", "webp"])
def test_orientation_is_applied_once(tmp_path, cat, suffix):
    upright, exif = cat[:64, :96], Image.Exif()
    exif[0x0112] = 6
    options = {} if suffix == "tiff" else {"quality": 98}
    Image.fromarray(np.rot90(upright)).save(tmp_path / f"a.{suffix}", exif=exif, **options)
    assert np.abs(jk.read_image(tmp_path / f"a.{suffix}").astype(int) - upright).mean() < 2.5


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [
        ("L", "png"),
        ("1", "png"),
        ("P", "png"),
        ("P", "gif"),
        ("CMYK", "tiff"),
        ("RGBA", "png"),
        ("RGB", "bmp"),
    ],
)
def test_modes_become_rgb(tmp_path, cat, mode, suffix):
    saved = Image.fromarray(cat).convert(mode)
    saved.save(tmp_path / f"a.{suffix}")
    assert np.array_equal(jk.read_image(tmp_path / f"a.{suffix}"), saved.convert("RGB"))


def test_colour_profile_is_applied(tmp_path):
    linear = imagecodecs.cms_profile("gray", gamma=1.0)
    Image.new("L", (4, 4), 55).save(tmp_path / "linear.png", icc_profile=linear)
    assert jk.read_image(tmp_path / "linear.png")[0, 0].tolist() == pytest.approx([128] * 3, abs=1)

    swapped = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    red, blue = swapped.index(b"rXYZ"), swapped.index(b"bXYZ")
    swapped[red], swapped[blue] = swapped[blue], swapped[red]
    Image.new("RGB", (4, 4), (200, 90, 10)).save(
        tmp_path / "swapped.png", icc_profile=bytes(swapped)
    )
    assert jk.read_image(tmp_path / "swapped.png")[0, 0].tolist() == pytest.approx(
        [10, 90, 200], abs=1
    )


def test_a_gamma_chunk_alone_changes_nothing(tmp_path, cat):
    info = PngImagePlugin.PngInfo()
    info.add(b"gAMA", struct.pack(">I", 100_000))
    Image.fromarray(cat).save(tmp_path / "a.png", pnginfo=info)
    assert np.array_equal(jk.read_image(tmp_path / "a.png"), cat)


@pytest.mark.parametrize("mode", ["RGBA", "P", "deep"])
def test_transparency_is_laid_over_the_background(tmp_path, mode):
    pixels = np.array([[[255, 0, 0, 0], [0, 0, 255, 255]]], np.uint8)
    if mode == "deep":
        (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(pixels.astype(np.uint16) * 257))
    else:
        Image.fromarray(pixels).convert(mode).save(tmp_path / "a.png")
    with pytest.warns(jk.JndkitWarning, match="transparent.*grey level 40"):
        assert jk.read_image(tmp_path / "a.png", 40).tolist() == [[[40, 40, 40], [0, 0, 255]]]


def test_bad_files_get_one_line_with_their_name(tmp_path, cat):
    Image.fromarray(cat).save(tmp_path / "whole.png")
    whole = (tmp_path / "whole.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", 10_000, 10_000) + whole[24:29]
    contents = {
        "truncated": whole[: len(whole) // 2],
        "not a picture": b"hello",
        "64 megapixels": whole[:12] + header + struct.pack(">I", zlib.crc32(header)) + whole[33:],
    }
    for cause, content in contents.items():
        (tmp_path / "bad.png").write_bytes(content)
        with pytest.raises(jk.InputError, match=rf"^\S*bad.png .*{cause}.*$"):
            jk.read_image(tmp_path / "bad.png")
    with (tmp_path / "huge.png").open("wb") as file:
        file.truncate(300_000_000)
    with pytest.raises(jk.InputError, match="limit of 200 MB"):
        jk.read_image(tmp_path / "huge.png")
