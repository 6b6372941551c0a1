"""The saved forms of the default scorer's fitted learners. Its encoder's are in `encoder_records`.

blend
    `encoder`; `members`, each a record below; `stack`, which weighs the members' logits in that order; `readings`,
    a column-reading for each column of numbers or dates that training was given as strings.
column-reading
    `kind`, "number" or "date"; `style`, the decimal mark or the order of day and month, or null; `unit`.
linear-model
    `coef` (folds, outputs, design columns) and `intercept` (folds, outputs).
kernel-model
    `landmarks` (landmarks, design columns), dense or sparse; `squared_width`, the w of the kernel
    w / (w + squared distance); `linear`, a linear-model of the similarities to the landmarks.
boosted-trees
    `models`, LightGBM's text for each fold; `start` (outputs), the logits to which the trees are added.
"""

from typing import Any, NamedTuple

from demur._core.cells.parsing import Reading
from demur.noise.link import StackedEnsemble
from demur.persist.forms import encoders
from demur.persist.forms.encoders import numbers_in, positive_in
from demur.persist.record import Form, Record, Text
from demur.persist.tree_text import check_trees, shape_of
from demur.scoring.blend import Blend
from demur.scoring.encoder import Encoder
from demur.scoring.ridge_path import Linear
from demur.scoring.smooth import KernelModel, Landmarks
from demur.scoring.trees import Trees

_STYLES = {"number": (None, ".", ","), "date": (None, "day first", "month first")}


def _write_reading(reading: Reading) -> dict[str, Any]:
    return {"kind": reading.kind, "style": reading.style, "unit": reading.unit}


def _read_reading(record: Record) -> Reading:
    kind = record.part("kind", str)
    style = record.part("style", str | None)
    record.require(style in _STYLES.get(kind, ()), "style")
    return Reading(kind=kind, style=style, unit=record.part("unit", str))


def _write_linear(model: Linear) -> dict[str, Any]:
    return {"coef": model.coef, "intercept": model.intercept}


def _read_linear(record: Record) -> Linear:
    coef = numbers_in(record, "coef", None, None, None)
    folds, outputs, _ = coef.shape
    record.require(folds > 0, "coef")
    return Linear(coef=coef, intercept=numbers_in(record, "intercept", folds, outputs))


def _write_kernel(model: KernelModel) -> dict[str, Any]:
    return {"landmarks": model.landmarks.points, "squared_width": model.landmarks.squared_width, "linear": model.linear}


def _read_kernel(record: Record) -> KernelModel:
    linear = record.part("linear", Linear)
    points = record.array("landmarks", linear.coef.shape[2], None)
    record.require(points.dtype.kind == "f", "landmarks")
    landmarks = Landmarks(points=points, squared_width=positive_in(record, "squared_width"))
    return KernelModel(landmarks=landmarks, linear=linear)


def _write_trees(trees: Trees) -> dict[str, Any]:
    return {"models": tuple(map(Text, trees.models)), "start": trees.start}


def _read_trees(record: Record) -> Trees:
    models = record.parts("models", str)
    for model in models:
        check_trees(model)
    shapes = {shape_of(model) for model in models}
    record.require(len(shapes) == 1, "models")
    return Trees(models=models, start=numbers_in(record, "start", shapes.pop().outputs))


class _MemberShape(NamedTuple):
    folds: int
    outputs: int
    fits_encoder: bool


def _member_shape(member: Linear | KernelModel | Trees, encoder: Encoder) -> _MemberShape:
    if isinstance(member, Trees):
        columns, outputs = shape_of(member.models[0])
        return _MemberShape(folds=len(member.models), outputs=outputs, fits_encoder=columns == encoder.widths.values)
    if isinstance(member, KernelModel):
        folds, outputs = member.linear.intercept.shape
        columns = member.landmarks.points.shape[1]
    else:
        folds, outputs, columns = member.coef.shape
    return _MemberShape(folds=folds, outputs=outputs, fits_encoder=columns == encoder.widths.design)


def _write_blend(blend: Blend) -> dict[str, Any]:
    return {"encoder": blend.encoder, "members": blend.members, "stack": blend.stack, "readings": dict(blend.readings)}


def _read_blend(record: Record) -> Blend:
    encoder = record.part("encoder", Encoder)
    members = record.parts("members", Linear | KernelModel | Trees)
    stack = record.part("stack", StackedEnsemble)
    shapes = {_member_shape(member, encoder) for member in members}
    record.require(len(shapes) == 1, "members")
    shape = shapes.pop()
    record.require(shape.fits_encoder, "encoder")
    record.require(len(stack.weights) == len(members), "stack")
    record.require(len(stack.bias) == shape.outputs, "stack")
    readings = record.part("readings", dict)
    for name, reading in readings.items():
        record.require(isinstance(reading, Reading) and reading.kind == encoder.kinds.get(name), "readings")
    return Blend(encoder=encoder, members=members, stack=stack, readings=readings)


FORMS: list[Form[Any]] = [
    Form("blend", Blend, _write_blend, _read_blend),
    Form("column-reading", Reading, _write_reading, _read_reading),
    Form("linear-model", Linear, _write_linear, _read_linear),
    Form("kernel-model", KernelModel, _write_kernel, _read_kernel),
    Form("boosted-trees", Trees, _write_trees, _read_trees),
    *encoders.FORMS,
]
