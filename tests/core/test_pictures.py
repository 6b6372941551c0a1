"""Pictures as people save them, and files that only claim to be pictures."""

import io
import os
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from demur._core import pictures
from demur._core.pictures import UnusablePictureError, open_picture, picture_bytes, scale_of

RED = (200, 30, 30)
PATTERN = np.random.default_rng(0).integers(256, size=(48, 48))


def saved(picture, kind="PNG", **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def opened(content):
    return open_picture(content, least_side=50)


def greys(content, **options):
    return np.asarray(open_picture(content, least_side=50, **options))[..., 0]


def scan(levels, dtype=np.uint16):
    return saved(Image.fromarray(np.asarray(levels).astype(dtype)), "PNG" if dtype == np.uint16 else "TIFF")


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


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(10))
def test_a_picture_is_turned_as_pillow_turns_it(kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    content = saved(Image.fromarray(PATTERN[:6, :9].astype(np.uint8)), kind, exif=exif)
    assert np.array_equal(opened(content), ImageOps.exif_transpose(Image.open(io.BytesIO(content))).convert("RGB"))


def test_odd_exif_does_no_harm():
    tags = struct.pack("<HHI4s", 274, 3, 1, b"\6") + struct.pack("<HHI4s", 282, 2, 3, b"72")  # a resolution as text
    mistyped = b"Exif\0\0II*\0\x08\0\0\0\2\0" + tags + bytes(4)
    picture = Image.new("RGB", (20, 10))
    assert opened(saved(picture, "JPEG", exif=mistyped)).size == (10, 20)
    assert opened(saved(picture, "PNG", exif=b"Exif\0\0not a TIFF header")).size == (20, 10)


def test_a_white_drawing_on_nothing_stays_visible():
    drawing = Image.new("RGBA", (2, 1))
    drawing.putpixel((0, 0), (255, 255, 255, 255))
    assert greys(saved(drawing))[0].tolist() == [255, 0]
    assert greys(saved(drawing), stretches=True)[0].tolist() == [255, 255]


def test_sixteen_bits_that_hold_eight_give_those():
    assert np.array_equal(greys(scan(257 * PATTERN)), PATTERN)
    assert np.array_equal(greys(scan(257 * PATTERN), scale=(0, 65_535)), PATTERN)
    assert np.array_equal(greys(scan(PATTERN / 255, np.float32)), PATTERN)


@pytest.mark.parametrize("dtype", [np.uint16, np.int32, np.float32])
def test_scans_keep_both_their_brightness_and_their_detail(dtype):
    scans = [scan(PATTERN + base, dtype) for base in (100, 500, 900)]
    shown = [greys(one, scale=scale_of(scans)) for one in scans]
    assert scale_of(scans) == (0, 1_280)
    assert np.diff([one.mean() for one in shown]) == pytest.approx(255 * 3 / 4 * 400 / 1_280, abs=0.5)
    assert min(len(np.unique(one)) for one in shown) > 100
    assert greys(scan(50 * PATTERN + 40_000, dtype)).mean() > greys(scans[0]).mean() + 30


@pytest.mark.parametrize(
    ("dtype", "stray", "pixels"),
    [
        (np.uint16, 65_535, 1),
        (np.uint16, [30_000, 41_000, 52_000], 3),
        (np.float32, -9_999, 1),
        (np.float32, -3.4e38, 1_000),
        (np.float32, [np.nan, np.inf, -np.inf], 3),
        (np.int32, -32_768, 1_000),
    ],
)
def test_stray_pixels_leave_the_others_as_they_are(dtype, stray, pixels):
    levels = (PATTERN + 100).astype(dtype)
    expected = greys(scan(levels, dtype))
    levels.ravel()[:pixels] = stray
    assert np.array_equal(greys(scan(levels, dtype)).ravel()[pixels:], expected.ravel()[pixels:])


def test_a_small_bright_object_is_no_stray():
    levels = PATTERN // 8
    levels[:10, :10] = 1_000 + 10 * np.arange(100).reshape(10, 10)
    assert len(np.unique(greys(scan(levels))[:10, :10])) > 90


def test_one_blown_out_scan_does_not_set_the_scale():
    scans = [scan(4 * PATTERN + base) for base in range(40)]
    assert scale_of([*scans, scan(200 * PATTERN), b"damaged", saved(Image.new("L", (2, 2)))]) == (0, 1_152)
    assert scale_of([saved(Image.new("L", (2, 2)))]) == ()


@pytest.mark.parametrize("level", [0, 700, np.nan])
def test_a_scan_of_one_level_has_one_grey(level):
    flat = scan(np.full((4, 4), level), np.float32)
    assert np.ptp(greys(flat)) == np.ptp(greys(flat, scale=scale_of([flat]))) == 0


def test_twelve_bits_of_colour_are_all_read():
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    levels = np.stack([16 * PATTERN, 16 * PATTERN.T, np.zeros_like(PATTERN)], axis=2).astype(">u2")
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", *PATTERN.shape, 16, 2, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row.tobytes() for row in levels)))
    found = open_picture(b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b""), least_side=50, scale=(0, 4_080))
    assert np.array_equal(found, levels // 16)


def test_the_first_recipe_stretches_each_scan():
    assert greys(scan([[1_000, 2_000, 5_000]]), stretches=True)[0].tolist() == [0, 63, 255]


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
