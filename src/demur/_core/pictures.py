"""Cells that stand for pictures, and how to open them. A cell is a file's path, or the bytes of such a file."""

import base64
import io
import os
import re
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from PIL.Image import Image

# These two bound the memory that one picture takes. A photograph from a good camera has 60 million pixels.
MOST_PIXELS = 80_000_000
MOST_BYTES = 200_000_000
_MOST_ELONGATED = 8  # a model scales the short side up, which would make a sliver enormous, so its middle is kept
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "PPM", "AVIF")  # Pillow hands some others to outside programs
_ENDING = re.compile(r"\.(jpe?g|jfif|png|webp|gif|bmp|tiff?|p[pgb]m|avif)\s*$", re.IGNORECASE)
_SIGNATURE = re.compile(rb"\xff\xd8\xff|\x89PNG|RIFF....WEBP|GIF8|BM|II\*\0|MM\0\*|....ftypavif", re.DOTALL)
_ADDRESS = re.compile(r"\s*[a-z][a-z0-9]+://", re.IGNORECASE)
_THUMBNAIL_QUALITY = 88  # of JPEG's 100
_SAMPLE = 200  # cells; enough to see what most of a column holds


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
    addresses = [cell for cell in sample if isinstance(cell, str) and _ADDRESS.match(cell)]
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
    return isinstance(cell, str | os.PathLike) and has_picture_ending(str(cell)) and not _ADDRESS.match(str(cell))


def picture_bytes(cell: Any) -> bytes:
    if isinstance(cell, bytes):
        return cell
    path = Path(str(cell).strip())
    try:
        if not path.is_file():  # reading a pipe or a device might never end
            raise UnusablePictureError("was not found")
        if path.stat().st_size > MOST_BYTES:
            raise UnusablePictureError(f"is larger than {MOST_BYTES // 10**6} MB")
        return path.read_bytes()
    except OSError as error:
        raise UnusablePictureError(f"cannot be read: {error.strerror}") from error


def open_picture(content: bytes, *, least_side: int) -> "Image":
    """Upright, in red, green and blue, and on white. A large one is shrunk, but to no less than `least_side`."""
    from PIL import Image, ImageOps

    too_large = UnusablePictureError(f"has more than {MOST_PIXELS // 10**6} million pixels")
    try:
        with warnings.catch_warnings(action="ignore"):  # of odd metadata, and of sizes that are refused here anyway
            opened = Image.open(io.BytesIO(content), formats=_FORMATS)
            if opened.width * opened.height > MOST_PIXELS:
                raise too_large
            opened.draft(None, (least_side, least_side))  # a JPEG is far quicker to decode at a smaller size
            picture = _in_colour(_middle_of(ImageOps.exif_transpose(opened)))
    except Image.DecompressionBombError as error:
        raise too_large from error
    except UnusablePictureError:
        raise
    except Exception as error:  # each decoder has errors of its own
        raise UnusablePictureError("is damaged, or not a picture") from error
    return picture.reduce(max(min(picture.size) // least_side, 1))


def _middle_of(picture: "Image") -> "Image":
    width, height = (min(side, _MOST_ELONGATED * min(picture.size)) for side in picture.size)
    left = (picture.width - width) // 2
    top = (picture.height - height) // 2
    return picture.crop((left, top, left + width, top + height))


def _in_colour(picture: "Image") -> "Image":
    from PIL import Image

    if picture.mode.startswith(("I", "F")):  # more than 256 greys, as in a scan; Pillow would clip them to white
        levels = np.nan_to_num(np.asarray(picture, dtype=np.float32), posinf=0, neginf=0)
        picture = Image.fromarray((255 * (levels - levels.min()) / (np.ptp(levels) or 1)).astype(np.uint8))
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture.convert("RGB")


def thumbnail(cell: Any, *, side: int) -> str:
    """A small copy as a `data:` address for a page. It is drawn anew, so it has none of the file's metadata."""
    picture = open_picture(picture_bytes(cell), least_side=side)
    picture.thumbnail((side, side))
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=_THUMBNAIL_QUALITY, subsampling=0, comment=b"")
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
