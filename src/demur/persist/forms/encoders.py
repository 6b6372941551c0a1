"""The saved forms of what turns a table into features.

encoder
    `kinds`, how each column is read, and empty for a wide sparse matrix; `parts`, each a record below, whose features
    stand side by side in that order; `length`, by which the design is divided.
number-encoder
    `numbers` and `dates`, the names of columns; `date_features`, a recipe; `scaler`.
scaler
    `median`, `step` and `mean`, one for each number and date feature; `clip`, the bound on a scaled number; `gappy`,
    the positions of those that get an indicator of gaps.
category-encoder
    `levels`, by column; `spelling`, a recipe; `dense`, whether the indicators are a dense array; `covered`, the
    columns in which a new value is a surprise.
text-encoder
    `column`; `tokeniser`, a recipe; `longest_text`, in characters; `terms`; `bag`, over their counts; `weight`, the
    length of a row.
vector-encoder
    `column`; `model`, a pretrained-model; `mean` (dimensions), which is taken from each unit vector; `scale`, by which
    the rest is multiplied for the design; `axes` (dimensions, axes), onto which it is projected for the trees.
pretrained-model
    `medium`, "text" or "picture"; `name`, on the Hugging Face Hub or a folder's path; `revision`, a commit, or for a
    folder "sha256:" and the checksum of its files.
bag
    `columns`, the positions of the counts in use; `idf`, a weight for each; `unit`, by which counts are divided before
    arcsinh; `terms_for_trees`, how many of the first columns the trees read.
"""

import re
from collections.abc import Collection
from typing import Any, get_args

import numpy as np

from demur._core.cells.kinds import Kind
from demur._core.errors import InputError
from demur.persist.record import Form, Record
from demur.pretrained.identity import Medium, Pretrained
from demur.scoring.columns import DATE_FEATURES, SPELLINGS, CategoryEncoder, NumberEncoder, Scaler, features_per_date
from demur.scoring.encoder import Encoder
from demur.scoring.words import TOKENISERS, Bag, TextEncoder, VectorEncoder

_REVISION = re.compile(r"[0-9a-f]{40}|sha256:[0-9a-f]{64}")  # it becomes part of a file's name in the cache


def numbers_in(record: Record, name: str, *shape: int | None) -> np.ndarray:
    """A field that must be a dense array of floats of this shape."""
    record.require(record.part(name, np.ndarray).dtype.kind == "f", name)
    return record.array(name, *shape)


def positive_in(record: Record, name: str, expected: Any = int | float) -> Any:
    """A field that must be a finite number above zero."""
    record.require(0 < record.part(name, expected) < np.inf, name)
    return record[name]


def _positions_in(record: Record, name: str, *, below: float = np.inf) -> np.ndarray:
    record.require(record.part(name, np.ndarray).dtype.kind in "iu", name)
    positions = record.array(name, None)
    record.require(((positions >= 0) & (positions < below)).all(), name)
    return positions


def _recipe_in(record: Record, name: str, known: Collection[str]) -> str:
    recipe = record.part(name, str)
    if recipe not in known:
        raise InputError(f"This file's {name} is {recipe!r}, which this demur does not know. Upgrade demur.")
    return recipe


def _are_distinct_strings(values: Any) -> bool:
    if not isinstance(values, np.ndarray) or values.ndim != 1:
        return False
    return all(isinstance(value, str) for value in values) and len(set(values)) == len(values)


def _write_scaler(scaler: Scaler) -> dict[str, Any]:
    return {
        "median": scaler.median,
        "step": scaler.step,
        "mean": scaler.mean,
        "gappy": scaler.gappy,
        "clip": scaler.clip,
    }


def _read_scaler(record: Record) -> Scaler:
    median = numbers_in(record, "median", None)
    return Scaler(
        median=median,
        step=numbers_in(record, "step", len(median)),
        mean=numbers_in(record, "mean", len(median)),
        gappy=_positions_in(record, "gappy", below=len(median)),
        clip=positive_in(record, "clip"),
    )


def _write_numbers(part: NumberEncoder) -> dict[str, Any]:
    return {"numbers": part.numbers, "dates": part.dates, "date_features": part.date_features, "scaler": part.scaler}


def _read_numbers(record: Record) -> NumberEncoder:
    numbers = record.parts("numbers", str)
    dates = record.parts("dates", str)
    recipe = _recipe_in(record, "date_features", DATE_FEATURES)
    scaler = record.part("scaler", Scaler)
    record.require(len(scaler.median) == len(numbers) + len(dates) * features_per_date(recipe), "scaler")
    return NumberEncoder(numbers=numbers, dates=dates, date_features=recipe, scaler=scaler)


def _write_categories(part: CategoryEncoder) -> dict[str, Any]:
    return {"levels": part.levels, "spelling": part.spelling, "dense": part.dense, "covered": part.covered}


def _read_categories(record: Record) -> CategoryEncoder:
    levels = record.part("levels", dict)
    record.require(len(levels) > 0, "levels")
    record.require(all(map(_are_distinct_strings, levels.values())), "levels")
    spelling = _recipe_in(record, "spelling", SPELLINGS)
    covered = record.parts("covered", str)
    record.require(set(covered) <= set(levels), "covered")
    return CategoryEncoder(levels=levels, spelling=spelling, dense=record.part("dense", bool), covered=covered)


def _write_bag(bag: Bag) -> dict[str, Any]:
    return {"columns": bag.columns, "idf": bag.idf, "unit": bag.unit, "terms_for_trees": bag.terms_for_trees}


def _read_bag(record: Record) -> Bag:
    columns = _positions_in(record, "columns")
    return Bag(
        columns=columns,
        idf=numbers_in(record, "idf", len(columns)),
        unit=positive_in(record, "unit"),
        terms_for_trees=positive_in(record, "terms_for_trees", int),
    )


def _write_text(part: TextEncoder) -> dict[str, Any]:
    return {
        "column": part.column,
        "tokeniser": part.tokeniser,
        "longest_text": part.longest_text,
        "terms": part.terms,
        "bag": part.bag,
        "weight": part.weight,
    }


def _read_text(record: Record) -> TextEncoder:
    terms = record["terms"]
    record.require(_are_distinct_strings(terms), "terms")
    bag = record.part("bag", Bag)
    record.require((bag.columns < len(terms)).all(), "bag")
    return TextEncoder(
        column=record.part("column", str),
        tokeniser=_recipe_in(record, "tokeniser", TOKENISERS),
        longest_text=positive_in(record, "longest_text", int),
        terms=terms,
        bag=bag,
        weight=positive_in(record, "weight"),
    )


def _write_pretrained(model: Pretrained) -> dict[str, Any]:
    return {"medium": model.medium, "name": model.name, "revision": model.revision}


def _read_pretrained(record: Record) -> Pretrained:
    record.require(record.part("medium", str) in get_args(Medium), "medium")
    record.require(_REVISION.fullmatch(record.part("revision", str)) is not None, "revision")
    return Pretrained(medium=record["medium"], name=record.part("name", str), revision=record["revision"])


def _write_vectors(part: VectorEncoder) -> dict[str, Any]:
    return {"column": part.column, "model": part.model, "mean": part.mean, "scale": part.scale, "axes": part.axes}


def _read_vectors(record: Record) -> VectorEncoder:
    mean = numbers_in(record, "mean", None)
    return VectorEncoder(
        column=record.part("column", str),
        model=record.part("model", Pretrained),
        mean=mean,
        axes=numbers_in(record, "axes", len(mean), None),
        scale=positive_in(record, "scale"),
    )


def _columns_read(part: NumberEncoder | CategoryEncoder | TextEncoder | VectorEncoder) -> list[str]:
    if isinstance(part, NumberEncoder):
        return [*part.numbers, *part.dates]
    return list(part.levels) if isinstance(part, CategoryEncoder) else [part.column]


def _write_encoder(encoder: Encoder) -> dict[str, Any]:
    return {"kinds": encoder.kinds, "parts": encoder.parts, "length": encoder.length}


def _read_encoder(record: Record) -> Encoder:
    kinds = record.part("kinds", dict)
    record.require(all(isinstance(kind, str) and kind in get_args(Kind) for kind in kinds.values()), "kinds")
    if kinds:
        parts = record.parts("parts", NumberEncoder | CategoryEncoder | TextEncoder | VectorEncoder)
        record.require({name for part in parts for name in _columns_read(part)} == set(kinds), "parts")
    else:
        parts = record.parts("parts", Bag)
        record.require(len(parts) == 1, "parts")
    return Encoder(kinds=kinds, parts=parts, length=positive_in(record, "length"))


FORMS: list[Form[Any]] = [
    Form("encoder", Encoder, _write_encoder, _read_encoder),
    Form("number-encoder", NumberEncoder, _write_numbers, _read_numbers),
    Form("scaler", Scaler, _write_scaler, _read_scaler),
    Form("category-encoder", CategoryEncoder, _write_categories, _read_categories),
    Form("text-encoder", TextEncoder, _write_text, _read_text),
    Form("vector-encoder", VectorEncoder, _write_vectors, _read_vectors),
    Form("pretrained-model", Pretrained, _write_pretrained, _read_pretrained),
    Form("bag", Bag, _write_bag, _read_bag),
]
