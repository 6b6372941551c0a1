"""The saved forms of the default scorer: its fitted learners, and what turns a table into their features."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple, get_args

import numpy as np

from demur._core.cells.kinds import Kind
from demur._core.cells.parsing import Reading
from demur.noise.calibration import StackedEnsemble
from demur.persist.fields import Among, Array, ByName, Codes, Field, Many, Part, Positive, Recipe, Table, declare
from demur.persist.record import DamagedError, Form, Text
from demur.pretrained.identity import RECIPES, Medium, Pretrained
from demur.scoring.blend import Blend
from demur.scoring.columns import (
    DATE_FEATURES,
    SPELLINGS,
    TOKENISERS,
    Bag,
    CategoryEncoder,
    NumberEncoder,
    Scaler,
    TextEncoder,
    VectorEncoder,
    features_per_date,
)
from demur.scoring.encoder import Encoder
from demur.scoring.smooth import KernelModel, Landmarks, Linear
from demur.scoring.trees import Trees

_STYLES = {"number": (None, ".", ","), "date": (None, "day first", "month first")}
_REVISION = re.compile(r"[0-9a-f]{40}|sha256:[0-9a-f]{64}")  # it becomes part of a file's name in the cache

_ColumnEncoder = NumberEncoder | CategoryEncoder | TextEncoder | VectorEncoder


def _is_scale(ends: Sequence[float]) -> bool:
    return not ends or (len(ends) == 2 and -np.inf < ends[0] < ends[1] < np.inf)


class _MemberShape(NamedTuple):
    folds: int
    outputs: int
    fits_encoder: bool


def _member_shape(blend: Blend, member: Any) -> _MemberShape:
    widths = blend.encoder.widths
    if isinstance(member, Trees):
        fits_encoder = member.forest.columns == widths.values
        return _MemberShape(folds=member.folds, outputs=member.forest.outputs, fits_encoder=fits_encoder)
    if isinstance(member, KernelModel):
        folds, outputs = member.linear.intercept.shape
        columns = member.landmarks.points.shape[1]
    else:
        folds, outputs, columns = member.coef.shape
    return _MemberShape(folds=folds, outputs=outputs, fits_encoder=columns == widths.design)


def _members_agree(blend: Blend) -> bool:
    return len({_member_shape(blend, member) for member in blend.members}) == 1


def _readings_fit_kinds(blend: Blend) -> bool:
    return all(reading.kind == blend.encoder.kinds.get(name) for name, reading in blend.readings.items())


def _has_a_start_for_each_output(trees: Trees) -> bool:
    try:
        return len(trees.start) == trees.forest.outputs
    except (ValueError, IndexError, OverflowError) as error:
        raise DamagedError("a LightGBM model does not hold together") from error


def _columns_read(part: Any) -> list[str]:
    if isinstance(part, NumberEncoder):
        return [*part.numbers, *part.dates]
    return list(part.levels) if isinstance(part, CategoryEncoder) else [part.column]


def _parts_read_the_columns(encoder: Encoder) -> bool:
    """A wide sparse matrix has no kinds of column, and one bag."""
    if not encoder.kinds:
        return [type(part) for part in encoder.parts] == [Bag]
    if not all(isinstance(part, _ColumnEncoder) for part in encoder.parts):
        return False
    return {name for part in encoder.parts for name in _columns_read(part)} == set(encoder.kinds)


def _scales_each_feature(part: NumberEncoder) -> bool:
    return len(part.scaler.median) == len(part.numbers) + len(part.dates) * features_per_date(part.date_features)


def _are_distinct_strings(values: np.ndarray) -> bool:
    return all(isinstance(value, str) for value in values) and len(set(values)) == len(values)


def _has_distinct_levels(part: CategoryEncoder) -> bool:
    return len(part.levels) > 0 and all(map(_are_distinct_strings, part.levels.values()))


FORMS: list[Form[Any]] = [
    declare(
        "blend",
        Blend,
        Field("members", Many(Linear | KernelModel | Trees, "members"), read=tuple, check=_members_agree),
        Field("encoder", Encoder, check=lambda blend: _member_shape(blend, blend.members[0]).fits_encoder),
        Field(
            "stack",
            Part(StackedEnsemble, weights=Array("members")),
            check=lambda blend: len(blend.stack.bias) == _member_shape(blend, blend.members[0]).outputs,
        ),
        Field("readings", ByName(Reading), check=_readings_fit_kinds),
    ),
    declare(
        "column-reading",
        Reading,
        Field("kind", Among(_STYLES)),
        Field("style", str | None, check=lambda reading: reading.style in _STYLES[reading.kind]),
        Field("unit", str),
    ),
    declare(
        "linear-model",
        Linear,
        Field("coef", Array("folds outputs columns", "f"), check=lambda model: len(model.coef) > 0),
        Field("intercept", Array("folds outputs", "f")),
    ),
    declare(
        "kernel-model",
        KernelModel,
        Field("linear", Part(Linear, coef=Array("folds outputs landmarks"))),
        Table(
            "landmarks",
            Landmarks,
            Field("landmarks", Array("landmarks columns", "f", may_be_sparse=True), "points"),
            Field("squared_width", Positive()),
            Field(
                "usual", Array("_", "f") | None, check=lambda landmarks: landmarks.usual is None or len(landmarks.usual)
            ),
        ),
    ),
    declare(
        "boosted-trees",
        Trees,
        Field("models", Many(str), write=lambda trees: tuple(map(Text, trees.models)), read=tuple),
        Field("start", Array("outputs", "f"), check=_has_a_start_for_each_output),
    ),
    declare(
        "encoder",
        Encoder,
        Field("kinds", ByName(Among(get_args(Kind)))),
        Field("parts", Many(_ColumnEncoder | Bag), read=tuple, check=_parts_read_the_columns),
        Field("length", Positive()),
    ),
    declare(
        "number-encoder",
        NumberEncoder,
        Field("numbers", Many(str), read=tuple),
        Field("dates", Many(str), read=tuple),
        Field("date_features", Recipe(DATE_FEATURES)),
        Field("scaler", Scaler, check=_scales_each_feature),
    ),
    declare(
        "scaler",
        Scaler,
        Field("median", Array("features", "f")),
        Field("step", Array("features", "f")),
        Field("mean", Array("features", "f")),
        Field("gappy", Codes("_", below="features")),
        Field("clip", Positive()),
    ),
    declare(
        "category-encoder",
        CategoryEncoder,
        Field("levels", ByName(Array("_")), check=_has_distinct_levels),
        Field("spelling", Recipe(SPELLINGS)),
        Field("dense", bool),
        Field("covered", Many(str), read=tuple, check=lambda part: set(part.covered) <= set(part.levels)),
    ),
    declare(
        "text-encoder",
        TextEncoder,
        Field("column", str),
        Field("tokeniser", Recipe(TOKENISERS)),
        Field("longest_text", Positive(int)),
        Field("terms", Array("terms"), check=lambda part: _are_distinct_strings(part.terms)),
        Field("bag", Part(Bag, columns=Codes("_", below="terms"))),
        Field("weight", Positive()),
    ),
    declare(
        "bag",
        Bag,
        Field("columns", Codes("columns")),
        Field("idf", Array("columns", "f")),
        Field("unit", Positive()),
        Field("terms_for_trees", Positive(int)),
    ),
    declare(
        "vector-encoder",
        VectorEncoder,
        Field("column", str),
        Field("model", Pretrained),
        Field("mean", Array("dimensions", "f")),
        Field("scale", Positive()),
        Field("axes", Array("dimensions axes", "f")),
    ),
    declare(
        "pretrained-model",
        Pretrained,
        Field("medium", Among(get_args(Medium))),
        Field("name", str),
        Field("revision", str, check=lambda model: _REVISION.fullmatch(model.revision)),
        Field("recipe", Recipe(RECIPES)),
        Field("scale", Many(float), read=tuple, check=lambda model: _is_scale(model.scale)),
    ),
]
