"""The sizes beyond which demur refuses at once instead of running out of memory."""

from demur._core.errors import InputError

MAX_CLASSES = 1_000
MAX_ROWS = 100_000_000
MAX_COLUMNS = 100_000
MAX_SCORES = 2_000_000_000  # rows x classes, held in memory
MAX_FLIP_CELLS = 50_000_000  # annotators x classes x classes
MAX_FILE_BYTES = 16 * 2**30  # after decompression


def check_size(rows: int, classes: int) -> None:
    """Refuse a table whose scores would not fit in one machine's memory."""
    if rows > MAX_ROWS or rows * classes > MAX_SCORES:
        raise InputError(
            f"{rows:,} rows of {classes:,} classes are past the limit in memory ({MAX_ROWS:,} rows, and "
            f"{MAX_SCORES:,} rows x classes). Use a sample, or a folder of Parquet files on Dask."
        )


def check_votes(annotators: int, classes: int) -> None:
    """Refuse votes whose flip matrices would not fit in memory."""
    if annotators * classes**2 > MAX_FLIP_CELLS:
        raise InputError(
            f"{annotators:,} annotators of {classes:,} classes are past the limit ({MAX_FLIP_CELLS:,} annotators x "
            "classes x classes). Merge the rare classes, or give the annotators with the fewest votes one name."
        )


def check_rows(rows: int) -> None:
    """Refuse a table with too many rows to hold in memory."""
    if rows > MAX_ROWS:
        raise InputError(
            f"There are more than {MAX_ROWS:,} rows, the limit in memory. Use a sample, or a folder of Parquet "
            "files on Dask."
        )


def check_bytes(size: int) -> None:
    """Refuse a file that is too large to hold in memory once it is unpacked."""
    if size > MAX_FILE_BYTES:
        raise InputError(
            f"The file holds more than the limit of {MAX_FILE_BYTES:,} bytes, unpacked. Use a sample, or a "
            "folder of Parquet files on Dask."
        )
