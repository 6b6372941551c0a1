"""Models and results in a file that holds only data.

The file is a zip archive, stored or deflated, with these members:

    manifest.json   `format` ("demur"), `format_version`, `demur_version`, and the `sha256` of every other member. The
                    checksums detect damage, and are not a signature.
    content.json    `root`, the saved value, and `objects`, the list that it refers to
    arrays/N.npy    an array in NumPy's format 1.0, never of Python objects
    texts/N.txt     boosted trees in LightGBM's text format

A value is JSON's own null, boolean, number, string or list, or an object with one of these keys:

    ref      an index into `objects`
    tuple    a list of values
    dict     a list of key and value pairs
    float    "nan", "inf" or "-inf"
    scalar   a NumPy type and a value
    text     the name of a member

Arrays and records are entries of `objects`, each after all that it refers to, so that what was shared stays shared. An
entry has a `type`, and with it these keys:

    array              `file`
    object-array       `shape`, `items`
    csr                `shape`, `parts` (data, indices, row starts)
    a kind of record   `fields`, as a module of `forms` declares them
"""

import hashlib
import json
import math
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from scipy import sparse

from demur import __version__
from demur._core import limits
from demur._core.errors import InputError, listed
from demur._core.files import atomic
from demur.persist.forms import FORMS_BY_CLASS, from_records
from demur.persist.record import DamagedError, Form, Record, Text
from demur.persist.upgrades import FORMAT_VERSION, upgrade

MAX_TEXT_BYTES = 2**30  # of one JSON or LightGBM member
MAX_EXPANSION = 200  # unpacked over packed size, past the first _FREE_BYTES
_FREE_BYTES = 2**26  # a small file may pack as well as it likes
_MANIFEST = "manifest.json"
_CONTENT = "content.json"
_AGAIN = "Copy it again, or save it anew."
_SCALAR_KINDS = "biufU"  # NumPy's booleans, numbers and strings
# What zipfile, json, NumPy and SciPy raise on bytes that are not as `save` wrote them.
_UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ArithmeticError)
_MISSHAPEN = (ValueError, TypeError, LookupError, AttributeError)

Member = np.ndarray | str


def save(thing: Any, path: str | os.PathLike[str]) -> None:
    """Write a built-in model, an estimate or a check plan to a file, which appears whole or not at all.

    The file holds no pickle, does not depend on scikit-learn's version, and opens in every later release. A fitted
    model's file has no training row, nor any row's label, ID or words, but for the rows that an SVM's kernel is centred
    on. An estimate, a plan or a review keeps its rows' labels and scores.

    Parameters
    ----------
    thing : object
        One of demur's estimators, fitted or not, or a result such as a `NoiseEstimate`, a `CheckPlan`, a `Review` or a
        `MixtureProportion`. A list, tuple or dict of them will do too.
    path : str or path-like
        The file to write. An existing one is replaced.

    Raises
    ------
    InputError
        If a part has no saved form, such as an estimator of your own. The message names the part.

    Examples
    --------
    >>> import tempfile
    >>> import demur
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     demur.save(demur.NoiseModel.from_flip_rates({"ok": 0.1, "fraud": 0.3}), f"{folder}/noise.demur")
    ...     print(os.listdir(folder))
    ['noise.demur']
    """
    if isinstance(thing, str | os.PathLike) or not isinstance(path, str | os.PathLike):
        raise InputError("save takes what to save first and the path second, as in demur.save(model, 'model.demur').")
    content, members = encode(thing, FORMS_BY_CLASS)
    members[_CONTENT] = json.dumps(content, allow_nan=False)
    with atomic(path) as temporary:
        with zipfile.ZipFile(temporary, "w") as archive:
            for name, member in members.items():
                _write(archive, name, member)
            checksums = {name: _checksum(archive, name) for name in members}
            about = {"format": "demur", "format_version": FORMAT_VERSION, "demur_version": __version__}
            _write(archive, _MANIFEST, json.dumps(about | {"sha256": checksums}, indent=1))
        excess = _excess(archive, temporary.stat().st_size)
        if excess:
            raise InputError(f"{path} was not saved, since {excess}. Fit on fewer rows or columns.")


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` or `demur train` wrote, in this release or an earlier one. No code from the file is run.

    Parameters
    ----------
    path : str or path-like
        The file to read.

    Returns
    -------
    object
        What was saved. From `demur train` it is a model that finds its columns in a data frame by name.

    Raises
    ------
    InputError
        If the file is missing, damaged, too large, or from a newer release.

    Examples
    --------
    >>> import tempfile
    >>> import demur
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     demur.save(demur.NoiseModel.from_flip_rates({"ok": 0.1, "fraud": 0.3}), f"{folder}/noise.demur")
    ...     print(demur.load(f"{folder}/noise.demur").flip_rates)
    [0.3 0.1]
    """
    if not os.path.isfile(path):  # noqa: PTH113 (false, not an error, on a bad name)
        raise InputError(f"There is no file {path}. Name one that demur.save or `demur train` wrote.")
    with open(path, "rb") as file:  # noqa: PTH123
        try:
            return from_records(upgrade(*_read(file)))
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        except DamagedError as error:
            raise InputError(f"{path} is damaged, cut short or not a demur file ({error}). {_AGAIN}") from error


def _write(archive: zipfile.ZipFile, name: str, member: Member) -> None:
    entry = zipfile.ZipInfo(name)  # its date is fixed, so equal things give equal files
    entry.external_attr = 0o644 << 16
    if isinstance(member, str):
        archive.writestr(entry, member, zipfile.ZIP_DEFLATED)
        return
    entry.file_size = member.nbytes  # tells zipfile whether it needs 64-bit sizes
    with archive.open(entry, "w") as stream:
        npy.write_array(stream, member, version=(1, 0), allow_pickle=False)


def _read(file: IO[bytes]) -> tuple[Any, int]:
    """The file's records and its format version. Only here does any kind of error count as damage to the file."""
    try:
        with zipfile.ZipFile(file) as archive:
            manifest = _checked_manifest(archive, os.fstat(file.fileno()).st_size)
            content = json.loads(_text(archive, _CONTENT))
            records = decode(content, array=partial(_array, archive), text=partial(_text, archive))
    except InputError:
        raise
    except (*_UNREADABLE, *_MISSHAPEN) as error:
        raise DamagedError(str(error)) from error
    return records, manifest["format_version"]


def _checked_manifest(archive: zipfile.ZipFile, packed: int) -> dict[str, Any]:
    excess = _excess(archive, packed)
    if excess:
        raise InputError(f"This file is too large to be one that demur saved: {excess}. {_AGAIN}")
    if any(entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for entry in archive.infolist()):
        raise ValueError("it is packed by an unknown method")
    manifest = json.loads(_text(archive, _MANIFEST))
    _check_version(manifest)
    _check_members(archive, manifest["sha256"])
    return manifest


def _excess(archive: zipfile.ZipFile, packed: int) -> str:
    """The limit that it is past, if any. No member is ever read beyond the size that it states."""
    total = sum(entry.file_size for entry in archive.infolist())
    if total > limits.MAX_FILE_BYTES:
        return f"it unpacks to {total:,} bytes, past the limit of {limits.MAX_FILE_BYTES:,}"
    if total > _FREE_BYTES + MAX_EXPANSION * packed:
        return f"it unpacks to more than the limit of {MAX_EXPANSION} times its size"
    for entry in archive.infolist():
        if not entry.filename.endswith(".npy") and entry.file_size > MAX_TEXT_BYTES:
            return f"{entry.filename} is past the limit of {MAX_TEXT_BYTES:,} bytes"
    return ""


def _check_version(manifest: Mapping[str, Any]) -> None:
    version = manifest["format_version"]
    if manifest["format"] != "demur" or type(version) is not int or version < 1:
        raise ValueError("its manifest names another format")
    if version > FORMAT_VERSION:
        raise InputError(
            f"This file has format version {version}, from a newer demur; demur {__version__} reads up to "
            f"{FORMAT_VERSION}. Upgrade demur."
        )


def _check_members(archive: zipfile.ZipFile, checksums: Mapping[str, str]) -> None:
    if sorted(archive.namelist()) != sorted([_MANIFEST, *checksums]):
        raise InputError(f"Parts were added to this file or taken from it after it was saved. {_AGAIN}")
    altered = [name for name, checksum in checksums.items() if _checksum(archive, name) != checksum]
    if altered:
        raise InputError(f"This file was altered after it was saved: {listed(altered)} fails its checksum. {_AGAIN}")


def _checksum(archive: zipfile.ZipFile, name: str) -> str:
    with archive.open(name) as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[call-overload]


def _text(archive: zipfile.ZipFile, name: str) -> str:
    with archive.open(name) as stream:
        return stream.read(min(archive.getinfo(name).file_size, MAX_TEXT_BYTES)).decode()


def _array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(name) as stream:
        npy.read_magic(stream)
        shape, _, dtype = npy.read_array_header_1_0(stream)
        if dtype.hasobject or math.prod(shape) * dtype.itemsize != archive.getinfo(name).file_size - stream.tell():
            raise ValueError(f"{name} is not a plain array of the size that it states")
        stream.seek(0)
        return npy.read_array(stream, allow_pickle=False)


def encode(thing: Any, forms: Mapping[type, Form[Any]]) -> tuple[dict[str, Any], dict[str, Member]]:
    """What goes in JSON, and by file name what does not. A subclass does not share its parent's form."""
    encoder = _Encoder(forms)
    root = encoder.value(thing, type(thing).__name__)
    return {"root": root, "objects": encoder.objects}, encoder.members


def decode(content: Mapping[str, Any], *, array: Callable[[str], np.ndarray], text: Callable[[str], str]) -> Any:
    """Plain data, with a record for each object. `array` and `text` read a member by its name."""
    decoder = _Decoder(array, text)
    for index, entry in enumerate(content["objects"]):
        decoder.objects[index] = decoder.entry(entry)
    return decoder.value(content["root"])


class _Encoder:
    """`where` is the path of fields to a value, for the error if it cannot be saved."""

    def __init__(self, forms: Mapping[type, Form[Any]]) -> None:
        self.objects: list[dict[str, Any]] = []
        self.members: dict[str, Member] = {}
        self._forms = forms
        self._seen: dict[int, tuple[int, Any]] = {}  # holding the object keeps its id from being used again

    def value(self, thing: Any, where: str) -> Any:
        if _is_scalar(thing):
            return {"scalar": [thing.dtype.str, self.value(thing.item(), where)]}
        if thing is None or type(thing) in (bool, int, str):
            return thing
        if type(thing) is float:
            return thing if math.isfinite(thing) else {"float": str(thing)}
        if type(thing) is Text:
            return {"text": self._member("texts/{}.txt", thing)}
        if type(thing) in (list, tuple, range):
            items = [self.value(item, where) for item in thing]
            return {"tuple": items} if type(thing) is tuple else items
        if isinstance(thing, Mapping):
            return {"dict": [[self.value(key, where), self.value(item, where)] for key, item in thing.items()]}
        if id(thing) not in self._seen:
            self.objects.append(self._entry(thing, where))
            self._seen[id(thing)] = (len(self.objects) - 1, thing)
        return {"ref": self._seen[id(thing)][0]}

    def _entry(self, thing: Any, where: str) -> dict[str, Any]:
        if type(thing) in (np.ndarray, np.memmap) and thing.dtype.kind != "V":
            if thing.dtype.hasobject:
                return {"type": "object-array", "shape": thing.shape, "items": self.value(list(thing.flat), where)}
            return {"type": "array", "file": self._member("arrays/{}.npy", thing)}
        if sparse.issparse(thing):
            csr = sparse.csr_array(thing)
            return {"type": "csr", "shape": csr.shape, "parts": self.value([csr.data, csr.indices, csr.indptr], where)}
        form = self._forms.get(getattr(thing, "_saved_as", type(thing)))
        if form is None:
            raise InputError(f"Cannot save {where}: {_way_out(thing)}")
        fields = {name: self.value(value, f"{where}.{name}") for name, value in form.write(thing).items()}
        return {"type": form.kind, "fields": fields}

    def _member(self, pattern: str, member: Member) -> str:
        name = pattern.format(len(self.members))
        self.members[name] = member
        return name


class _Decoder:
    def __init__(self, array: Callable[[str], np.ndarray], text: Callable[[str], str]) -> None:
        self.objects: dict[int, Any] = {}
        self._array = array
        self._text = text

    def value(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.value(item) for item in node]
        if not isinstance(node, dict):
            return node
        ((tag, held),) = node.items()
        match tag:
            case "ref":
                return self.objects[held]
            case "tuple":
                return tuple(self.value(held))
            case "dict":
                return dict(self.value(held))
            case "float":
                return float(held)
            case "scalar" if np.dtype(held[0]).kind in _SCALAR_KINDS:
                return np.dtype(held[0]).type(self.value(held[1]))
            case "text":
                return self._text(held)
        raise DamagedError(f"{tag!r} is no kind of value")

    def entry(self, entry: Mapping[str, Any]) -> Any:
        match entry["type"]:
            case "array":
                return self._array(entry["file"])
            case "object-array":
                return np.fromiter(self.value(entry["items"]), object).reshape(entry["shape"])
            case "csr":
                csr = sparse.csr_array(tuple(self.value(entry["parts"])), shape=tuple(entry["shape"]))
                csr.check_format(full_check=True)
                return csr
        # Version 1 split an estimator's fields in two. The names of the fitted ones end in an underscore.
        nodes = entry["fields"] if "fields" in entry else {**entry["parameters"], **entry["fitted"]}
        return Record(str(entry["type"]), {name: self.value(node) for name, node in nodes.items()})


def _is_scalar(thing: Any) -> bool:
    return isinstance(thing, np.generic) and thing.dtype.kind in _SCALAR_KINDS and not isinstance(thing, np.longdouble)


def _way_out(thing: Any) -> str:
    name = type(thing).__name__
    if isinstance(thing, np.random.RandomState | np.random.Generator):
        return f"a {name} has no saved form. Use a whole number instead, as in set_params(random_state=0)."
    if hasattr(thing, "get_n_splits") or isinstance(thing, Iterator):
        return f"a {name} has no saved form. Use a number of folds or a list of splits, as in set_params(cv=5)."
    if hasattr(thing, "fit"):
        return (
            f"a {name} is not built into demur, and loading it would take code. Use demur's own learners and "
            "dictionaries, or keep this model with pickle or joblib and load it under the same library versions."
        )
    return f"a {name} has no saved form. Use numbers, strings, lists, dicts or NumPy arrays in its place."
