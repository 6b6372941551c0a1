"""Cells that stand for pictures, and how to open them. A cell is a file's path, or the bytes of such a file.

A picture that is stored in a Parquet file has a path too, which goes on from that file's as if it were a folder.
"""

import base64
import hashlib
import io
import os
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

if TYPE_CHECKING:
    from PIL.Image import Image
    from PIL.ImageFile import ImageFile

Scale = tuple[float, ...]  # the levels of black and white in a column's deep pictures; empty if it has none

# These two bound the memory that one picture takes. A photograph from a good camera has 60 million pixels.
MOST_PIXELS = 80_000_000
MOST_BYTES = 200_000_000
_ENDING = re.compile(r"\.(jpe?g|jfif|png|webp|gif|bmp|tiff?|p[pgb]m|avif)\s*$", re.IGNORECASE)
_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|RIFF....WEBP|GIF8[79]a|BM....\0{4}|II[*+]\0|MM\0[*+]|P[56]\s|....ftypavif", re.DOTALL
)
_ADDRESS = re.compile(r"\s*[a-z][a-z0-9]+://", re.IGNORECASE)
# Label Studio serves a file of a local folder, and one that was uploaded, under these names.
_SERVED = re.compile(r"(?:https?://[^?]*)?/data/(?:local-files/?\?d=(.+)|(upload/\d+/[0-9a-f]{8}-.+))")
_SAMPLE = 200  # cells; enough to see what most of a column holds

_RECORD_KEYS = {"bytes", "path"}  # Hugging Face's datasets stores a file's content, its path, or both
_DIGEST_DIGITS = 16
PICTURES_AT_ONCE = 200  # that are read together from a Parquet file

_MOST_ELONGATED = 8  # a model scales the short side up, which would make a sliver enormous, so its middle is kept
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "PPM", "AVIF")  # Pillow hands some others to outside programs
_THUMBNAIL_QUALITY = 88  # of JPEG's 100
_ORIENTATION = 0x0112  # EXIF's tag
_TURNS = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_270",
    7: "TRANSVERSE",
    8: "ROTATE_90",
}
_PALE = 224  # a drawing with no darker pixel is lost on white

# A deep picture has more than 256 levels, as a scan has. The rest of these are about such pictures.
_DEEP_COLOUR = re.compile(r"RGB;16[BLN]")  # Pillow's names for how their bytes are stored
_WHITE_IN_16_BITS = 2**16 - 1
_SHARE_OF_COLUMN = 3 / 4  # of the greys, which show brightness on the column's scale; the others show own contrast
_SHARE_OF_TYPE = 1 / 4  # the same without a column; it is less, since few cameras fill their 16 bits
_OUTLYING_PIXELS = 0.01  # at either end
_OUTLYING_PICTURES = 0.02
_PIXELS_FOR_RANGE = 2**18
_STEPS_OF_SCALE = 8  # its ends are rounded, so that a few new pictures seldom change the vectors of the others


class UnusablePictureError(Exception):
    """Its text completes a sentence that begins with the picture's name."""


def has_picture_ending(name: str) -> bool:
    return _ENDING.search(name) is not None


def holds_pictures(cells: pd.Series) -> bool:
    """Whether most of a column's filled cells are pictures, going by the ends of names and the starts of bytes.

    >>> holds_pictures(pd.Series(["a/1.JPG", None])), holds_pictures(pd.Series(["https://example.org/1.jpg"]))
    (True, False)
    """
    sample = sample_of_cells(cells)
    return 2 * sum(map(_is_picture, sample)) > len(sample)


def holds_picture_addresses(cells: pd.Series) -> bool:
    """Whether most of them are the web addresses of pictures, which demur never fetches."""
    sample = sample_of_cells(cells)
    addresses = [cell for cell in sample if isinstance(cell, str) and _ADDRESS.match(picture_path(cell))]
    return 2 * sum(has_picture_ending(cell.partition("?")[0]) for cell in addresses) > len(sample)


def sample_of_cells(cells: pd.Series) -> list[Any]:
    """Filled cells from all over a column, unless it holds numbers or dates."""
    if cells.dtype.kind not in "OUS":
        return []
    present = cells.dropna()
    return [cell for cell in present.iloc[:: len(present) // _SAMPLE + 1].tolist() if cell != ""]


def _is_picture(cell: Any) -> bool:
    if isinstance(cell, bytes):
        return _SIGNATURE.match(cell) is not None
    return (
        isinstance(cell, str | os.PathLike) and has_picture_ending(str(cell)) and not _ADDRESS.match(picture_path(cell))
    )


def picture_path(cell: object) -> str:
    """The path that a cell stands for.

    >>> picture_path("/data/local-files/?d=pets/old%20cat.png"), picture_path(" pets/100%25.png")
    ('pets/old cat.png', 'pets/100%25.png')
    """
    path = str(cell).strip()
    served = _SERVED.fullmatch(path)
    return unquote(served[1] or served[2]) if served else path


def is_record(cell: Any) -> bool:
    return isinstance(cell, dict) and cell.keys() == _RECORD_KEYS


def out_of_record(cell: Any) -> Any:
    """The bytes in a record of Hugging Face's datasets, or else its path. Any other cell as it is."""
    return (cell["bytes"] or cell["path"]) if is_record(cell) else cell


def is_present(path: Path) -> bool:
    """Whether it is a plain file, or a stored picture. Reading a pipe or a device might never end."""
    return os.path.isfile(path) or path.name in _stored_in(path.parent)  # noqa: PTH113 (it never raises)


def picture_bytes(cell: Any) -> bytes:
    if isinstance(cell, bytes):
        return cell
    path = Path(picture_path(cell))
    try:
        if not path.is_file():
            return _stored_bytes(path)
        if path.stat().st_size > MOST_BYTES:
            raise UnusablePictureError(f"is larger than {MOST_BYTES // 10**6} MB")
        return path.read_bytes()
    except OSError as error:
        raise UnusablePictureError(f"cannot be read: {error.strerror}") from error


def stored_pictures(file: pq.ParquetFile) -> list[str]:
    """The columns of a Parquet file that hold pictures, as bytes or in records."""
    names = [field.name for field in file.schema_arrow if _may_hold_files(field.type)]
    first = next(file.iter_batches(PICTURES_AT_ONCE, columns=names), None) if names else None
    if first is None:
        return []
    return [
        name for name in names if holds_pictures(pd.Series(map(out_of_record, first[name].to_pylist()), dtype=object))
    ]


def stored_names(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """The pictures of such a column by name, which is all that a table need hold of them."""
    return pa.array([_stored_name(cell.as_py()) for cell in column], pa.large_string())


def _may_hold_files(stored: pa.DataType) -> bool:
    if pa.types.is_struct(stored):
        return {field.name for field in stored} == _RECORD_KEYS
    return stored in (pa.binary(), pa.large_binary(), pa.binary_view())


def _stored_name(cell: Any) -> str | None:
    """It starts with a digest of the content, so it stays the same wherever its row is moved."""
    content = out_of_record(cell)
    if not isinstance(content, bytes):
        return content
    own = Path(cell["path"] or "").name if is_record(cell) else ""
    digest = hashlib.sha256(content).hexdigest()[:_DIGEST_DIGITS]
    return f"{digest}-{own}" if has_picture_ending(own) else f"{digest}.png"


def _stored_bytes(path: Path) -> bytes:
    place = _stored_in(path.parent).get(path.name)
    if place is None:
        raise UnusablePictureError("was not found")
    group, row = place
    return out_of_record(_cells_in(group)[row].as_py())


class _RowGroup(NamedTuple):
    file: Path
    written_at: int  # so that what is remembered of a file lasts only until it changes
    column: str
    number: int


def _stored_in(file: Path) -> dict[str, tuple[_RowGroup, int]]:
    """By name, the row of each picture. There are none unless this is a Parquet file."""
    return _places_in(file.resolve(), file.stat().st_mtime_ns) if os.path.isfile(file) else {}  # noqa: PTH113


@lru_cache(maxsize=1_000)
def _places_in(path: Path, written_at: int) -> dict[str, tuple[_RowGroup, int]]:
    places: dict[str, tuple[_RowGroup, int]] = {}
    with suppress(pa.ArrowException, OSError), pq.ParquetFile(path) as file:
        for column, number in product(stored_pictures(file), range(file.num_row_groups)):
            group = _RowGroup(path, written_at, column, number)
            places |= {name: (group, row) for row, name in enumerate(stored_names(_cells_in(group)).to_pylist())}
    return places


@lru_cache(maxsize=1)  # pictures are mostly read in the order of their rows
def _cells_in(group: _RowGroup) -> pa.ChunkedArray:
    with pq.ParquetFile(group.file) as file:
        return file.read_row_group(group.number, [group.column])[group.column]


def open_picture(content: bytes, *, least_side: int, scale: Scale = (), stretches: bool = False) -> "Image":
    """A large one is shrunk, but to no less than `least_side`.

    With `stretches`, a deep picture fills the greys whatever its brightness, and a clear ground is always white.
    """
    with _opened(content) as opened:
        opened.draft(None, (least_side, least_side))  # a JPEG is far quicker to decode at a smaller size
        levels = None if stretches else _deep_levels(opened, content)
        picture = _middle_of(_upright(opened if levels is None else _in_8_bits(levels, scale), opened))
        if picture.mode.startswith(("I", "F")):
            picture = _stretched(picture)
        if picture.has_transparency_data:
            on_white = _on_ground(picture, "white")
            is_lost = not stretches and np.asarray(on_white.convert("L")).min() >= _PALE
            picture = _on_ground(picture, "black") if is_lost else on_white
        return picture.convert("RGB").reduce(max(min(picture.size) // least_side, 1))


def thumbnail(cell: Any, *, side: int) -> str:
    """A small copy as a `data:` address for a page. It is drawn anew, so it has none of the file's metadata."""
    picture = open_picture(picture_bytes(cell), least_side=side)
    picture.thumbnail((side, side))
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=_THUMBNAIL_QUALITY, subsampling=0, comment=b"")
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"


def scale_of(cells: Iterable[Any]) -> Scale:
    """The levels between which nearly all of these pictures lie. Only the deep ones are decoded."""
    ranges = []
    for cell in cells:
        with suppress(UnusablePictureError), _opened(content := picture_bytes(cell)) as opened:
            if (levels := _deep_levels(opened, content)) is not None:
                ranges.append(_range_of(levels))
    if not ranges:
        return ()
    ends = np.quantile(ranges, [_OUTLYING_PICTURES, 1 - _OUTLYING_PICTURES], axis=0, method="nearest")
    black, white = ends.diagonal()
    step = 2 ** np.floor(np.log2(white - black or 1)) / _STEPS_OF_SCALE
    return float(np.floor(black / step) * step), float((np.floor(white / step) + 1) * step)


@contextmanager
def _opened(content: bytes) -> Iterator["ImageFile"]:
    """Only the header has been read. Damage that shows in the block is an `UnusablePictureError` too."""
    from PIL import Image

    too_large = UnusablePictureError(f"has more than {MOST_PIXELS // 10**6} million pixels")
    try:
        with warnings.catch_warnings(action="ignore"):  # of odd metadata, and of sizes that are refused here anyway
            opened = Image.open(io.BytesIO(content), formats=_FORMATS)
            if opened.width * opened.height > MOST_PIXELS:
                raise too_large
            yield opened
    except Image.DecompressionBombError as error:
        raise too_large from error
    except UnusablePictureError:
        raise
    except Exception as error:  # each decoder has errors of its own
        raise UnusablePictureError("is damaged, or not a picture") from error


def _upright(picture: "Image", opened: "ImageFile") -> "Image":
    """Pillow's `exif_transpose` also writes the EXIF anew, and so fails on any tag of the wrong type."""
    from PIL import Image

    opened.load()  # which turns a TIFF, and drops its tag
    turn = None
    with suppress(Exception):  # EXIF that cannot be read does no harm to the pixels
        turn = _TURNS.get(opened.getexif()[_ORIENTATION])
    return picture.transpose(Image.Transpose[turn]) if turn else picture


def _middle_of(picture: "Image") -> "Image":
    width, height = (min(side, _MOST_ELONGATED * min(picture.size)) for side in picture.size)
    left = (picture.width - width) // 2
    top = (picture.height - height) // 2
    return picture.crop((left, top, left + width, top + height))


def _on_ground(picture: "Image", colour: str) -> "Image":
    from PIL import Image

    return Image.alpha_composite(Image.new("RGBA", picture.size, colour), picture.convert("RGBA"))


def _deep_levels(opened: "ImageFile", content: bytes) -> np.ndarray | None:
    """None for a picture of 8 bits. Pillow keeps only the high byte of a colour, so the low one is decoded apart."""
    if opened.mode.startswith(("I", "F")):
        return np.asarray(opened)
    arguments = [tile.args if isinstance(tile.args, tuple) else (tile.args,) for tile in opened.tile]
    if not (arguments and arguments[0] and _DEEP_COLOUR.fullmatch(str(arguments[0][0]))):
        return None
    other_order = "RGB;16L" if arguments[0][0] == "RGB;16B" else "RGB;16B"
    with _opened(content) as low:
        low.tile = [tile._replace(args=(other_order, *own[1:])) for tile, own in zip(low.tile, arguments, strict=True)]
        return np.asarray(opened, np.uint16) << 8 | np.asarray(low)


def _range_of(levels: np.ndarray) -> tuple[float, float]:
    """The lowest and highest level, but for those far from the rest: hot pixels, and a value that means no data."""
    sample = levels.ravel()[:: levels.size // _PIXELS_FOR_RANGE | 1]
    sample = sample[np.isfinite(sample)].astype(float)
    if not sample.size:
        return 0, 0
    inner = sample[(sample > sample.min()) & (sample < sample.max())]  # an end may fill any part of the picture
    low, high = np.quantile(inner, [_OUTLYING_PIXELS, 1 - _OUTLYING_PIXELS]) if inner.size else (0, 0)
    if high > low:
        sample = sample[(sample >= low - (high - low)) & (sample <= high + (high - low))]
    return float(sample.min()), float(sample.max())


def _in_8_bits(levels: np.ndarray, scale: Scale) -> "Image":
    """One scale alone would leave a dim picture no detail, and its own range alone would hide that it is dim."""
    from PIL import Image

    low, high = _range_of(levels)
    share = _SHARE_OF_COLUMN if scale else _SHARE_OF_TYPE
    black, white = scale or (0, 1 if levels.dtype.kind == "f" and high <= 1 else _WHITE_IN_16_BITS)
    levels = np.nan_to_num(levels.astype(np.float32), copy=False, nan=low).clip(low, high)
    brightness = ((levels - black) / (white - black)).clip(0, 1)
    contrast = (levels - low) / (high - low) if high > low else brightness
    return Image.fromarray(np.rint(255 * (share * brightness + (1 - share) * contrast)).astype(np.uint8))


def _stretched(picture: "Image") -> "Image":
    from PIL import Image

    levels = np.nan_to_num(np.asarray(picture, dtype=np.float32), posinf=0, neginf=0)
    return Image.fromarray((255 * (levels - levels.min()) / (np.ptp(levels) or 1)).astype(np.uint8))
