"""Pictures as people save them, and files that only claim to be pictures."""

import io
import os

import numpy as np
import pytest
from PIL import Image

from demur._core import pictures
from demur._core.pictures import UnusablePictureError, open_picture, picture_bytes

RED = (200, 30, 30)


def saved(picture, kind="PNG", **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def opened(content):
    return open_picture(content, least_side=50)


@pytest.mark.parametrize(
    ("mode", "kind"),
    [
        ("RGB", "JPEG"),
        ("CMYK", "JPEG"),
        ("RGBA", "PNG"),
        ("P", "GIF"),
        ("RGB", "WEBP"),
        ("RGB", "TIFF"),
        ("RGB", "BMP"),
    ],
)
def test_every_format_gives_the_same_colours(mode, kind):
    picture = Image.new("RGB", (20, 10), RED).convert(mode, palette=Image.Palette.ADAPTIVE)
    found = opened(saved(picture, kind))
    assert (found.mode, found.size) == ("RGB", (20, 10))
    assert found.getpixel((5, 5)) == pytest.approx(RED, abs=4)


def test_a_photograph_taken_sideways_is_turned_upright():
    exif = Image.Exif()
    exif[0x0112] = 6  # Orientation: turn it clockwise
    assert opened(saved(Image.new("RGB", (20, 10)), "JPEG", exif=exif)).size == (10, 20)


def test_a_black_drawing_on_nothing_stays_visible():
    drawing = Image.new("RGBA", (2, 1))
    drawing.putpixel((0, 0), (0, 0, 0, 255))
    assert np.asarray(opened(saved(drawing)))[0, :, 0].tolist() == [0, 255]


def test_a_scan_of_sixteen_bits_keeps_its_greys():
    scan = Image.fromarray(np.array([[1_000, 2_000, 5_000]], np.uint16))
    assert np.asarray(opened(saved(scan)))[0, :, 0].tolist() == [0, 63, 255]


@pytest.mark.parametrize(("size", "expected"), [((900, 300), (150, 50)), ((60_000, 2), (16, 2)), ((1, 1), (1, 1))])
def test_a_large_picture_is_shrunk_and_a_sliver_is_cut(size, expected):
    assert opened(saved(Image.new("L", size))).size == expected


@pytest.mark.parametrize("side", [9_000, 14_000])  # past demur's limit, and past Pillow's
def test_a_huge_picture_is_refused_from_its_header(side):
    with pytest.raises(UnusablePictureError, match="more than 80 million pixels"):
        opened(f"P5 {side} {side} 255 ".encode())


@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>", saved(Image.new("L", (9, 9)), "EPS")])
def test_what_is_no_picture_is_refused(content):
    with pytest.raises(UnusablePictureError, match="not a picture"):
        opened(content)


def test_only_plain_files_of_a_bounded_size_are_read(tmp_path, monkeypatch):
    os.mkfifo(tmp_path / "pipe.png")
    for path in (tmp_path / "pipe.png", tmp_path, "a\0b.png", "x" * 5_000):
        with pytest.raises(UnusablePictureError):
            picture_bytes(path)
    (tmp_path / "large.png").write_bytes(b"12345")
    monkeypatch.setattr(pictures, "MOST_BYTES", 4)
    with pytest.raises(UnusablePictureError, match="is larger than"):
        picture_bytes(tmp_path / "large.png")
