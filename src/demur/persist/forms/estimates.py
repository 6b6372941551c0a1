"""The saved forms of estimates and of votes."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from demur._core.errors import Notice
from demur._core.row_keys import RowKeys
from demur._core.rows import AbsentRows, Block, Rows
from demur._core.votes import VoteTable
from demur.noise.annotators import Panel
from demur.noise.calibration import Calibration, StackedEnsemble
from demur.noise.check import CheckSummary
from demur.noise.estimate import NoiseEstimate
from demur.noise.model import NoiseModel, Rates
from demur.noise.rates.evidence import ClassRate, DisagreementCurve, RateEvidence, ScoreBins
from demur.persist.fields import Array, Codes, Count, Field, Flag, Many, Part, Recipe, Table, declare
from demur.persist.forms.checks import fits_table
from demur.persist.record import Form
from demur.survey.beliefs import Beliefs
from demur.survey.looks import Looks
from demur.votes.combined import CombinedVotes

_CALIBRATION_RECIPE = "soft-inverse-and-scores"  # the two members that are blended
_ROWS_ON_DASK = (
    "This estimate was made on Dask, and a saved or copied one has the rates but not the rows. Use the "
    "original, or write its rows_frame() to Parquet before saving."
)


def _rows_to_save(estimate: NoiseEstimate) -> Rows:
    rows = estimate._rows
    return rows if isinstance(rows, Block | AbsentRows) else AbsentRows(count=len(rows), reason=_ROWS_ON_DASK)


def _labels_are_classes(estimate: NoiseEstimate) -> Flag:
    return not isinstance(estimate._rows, Block) or np.all(estimate._rows.given < len(estimate.classes))


def _block(*, position: Any, given: Any, scores: Any, weight: Any, **extra: np.ndarray | None) -> Block:
    return Block(position, given, scores, weight, {name: one for name, one in extra.items() if one is not None})


def _has_bias_for_each_logit(stack: StackedEnsemble) -> bool:
    classes = len(stack.flip_matrix)
    return len(stack.bias) == (1 if classes == 2 else classes)


def _has_share_for_each_class(model: NoiseModel) -> bool:
    return model.true_prior is None or np.shape(model.true_prior) == (len(model.classes),)


FORMS: list[Form[Any]] = [
    declare(
        "noise-estimate",
        NoiseEstimate,
        Field("classes", Array("classes")),
        Field("label_counts", Array("classes")),
        Field("trusted", Array("classes")),
        Field("random_mistakes", bool),
        Field("method", str),
        Field("confidence", Real),
        Field("seed", Integral, "_seed"),
        Field("disagreement", Real),
        Field(
            "rows",
            Part(Block, scores=Array("rows classes")) | Part(AbsentRows, count=Count("rows")),
            "_rows",
            write=_rows_to_save,
            check=_labels_are_classes,
        ),
        Table("_bins", ScoreBins, Field("score_floors", Array("classes bins"), "floors")),
        Field("evidence", Part(RateEvidence, labelled=Array("classes")), "_evidence"),
        Field("labels_alone", Part(Rates, joint=Array("classes classes")), "_labels_alone"),
        Field("calibration", Part(Calibration, softness=Array("classes")), "_calibration"),
        Field("cautious_calibration", Part(Calibration, softness=Array("classes")), "_cautious"),
        Field("suspicion_weight", Real, "_suspicion_weight"),
        Field("score_unmixing", Array("classes classes") | None, "_score_unmixing"),
        Field("weighs_overlap", bool, "_weighs_overlap"),
        Field("notices", Many(Notice), "_notices", read=tuple),
        Field("settled_by_check", Many(str), "_settled_by_check", read=tuple),
        Field("check", CheckSummary | None),
        Field("beliefs", Part(Beliefs, trusted=Array("classes")) | None, "_beliefs"),
        Field(
            "looks",
            Looks,
            "_looks",
            check=lambda found: fits_table(found._looks, rows=len(found._rows), classes=len(found.classes)),
        ),
        Field("keys", Part(RowKeys, cells=Array("rows") | None, ids=Array("rows") | None) | None, "_keys"),
        Field(
            "panel",
            Part(Panel, table=Part(VoteTable, item_count=Count("rows"), classes=Array("classes"))) | None,
            "_panel",
            write=lambda estimate: estimate._panel if isinstance(estimate._rows, Block) else None,
        ),
    ),
    declare(
        "block",
        Block,
        Field("position", Array("rows")),
        Field("given", Array("rows")),
        Field("scores", Array("rows classes")),
        Field("weight", Array("rows")),
        Field("cluster", Array("rows") | None, write=lambda block: block.extra.get("cluster")),
        Field("item", Codes("rows") | None, write=lambda block: block.extra.get("item")),
        Field("outlier_score", Array("rows", "f") | None, write=lambda block: block.extra.get("outlier_score")),
        Field("outlier", Array("rows", "b") | None, write=lambda block: block.extra.get("outlier")),
        build=_block,
    ),
    declare("absent-rows", AbsentRows, Field("count", Count(), read=int), Field("reason", str)),
    declare(
        "rate-evidence",
        RateEvidence,
        Field("by_class", Many(ClassRate, "classes"), read=tuple),
        Field("wrong_rows", Array("classes classes")),
        Field("allowed", Array("classes classes")),
        Field("effective_label_counts", Array("classes"), "labelled"),
        Field("borrowed_rates", Array("classes") | None),
    ),
    declare(
        "class-rate",
        ClassRate,
        Field("levels", Array("levels"), check=lambda rate: len(rate.levels) and np.all(np.diff(rate.levels) > 0)),
        Field("quantiles", Array("levels")),
        Field("upper", Real),
        Field("cautious_rate", Real, "cautious"),
        Field("measured", Flag),
        Field("overlaps", Flag),
        Field("anchor_share", Real),
        Field("curve", DisagreementCurve | None),
    ),
    declare(
        "disagreement-curve",
        DisagreementCurve,
        Field("rows", Array("bins")),
        Field("disagreeing", Array("bins")),
        Field("fitted", Array("leading_bins"), check=lambda curve: len(curve.fitted) <= len(curve.rows)),
    ),
    declare(
        "rates",
        Rates,
        Field("joint", Array("classes classes") | Array("classes+1 classes")),  # a check adds "none of the classes"
        Field("flip_rates_interval", Array("classes 2")),
        Field("flip_rates_upper", Array("classes")),
        Field("contamination_interval", Array("classes 2")),
        Field("true_prior_interval", Array("classes 2")),
        Field("wrong_share_interval", Array("2")),
    ),
    declare(
        "calibration",
        Calibration,
        Field("recipe", Recipe([_CALIBRATION_RECIPE]), None, write=lambda _: _CALIBRATION_RECIPE),
        Field("inverse", Array("classes classes")),
        Field("softness", Array("classes")),
        Field("unmixed_floor", Real),
        Field("score_floor", Real),
        Field("stack", Part(StackedEnsemble, weights=Array("2"), flip_matrix=Array("classes classes"))),
    ),
    declare(
        "stack",
        StackedEnsemble,
        Field("weights", Array("members")),
        Field("bias", Array("logits"), check=_has_bias_for_each_logit),
        Field("flip_matrix", Array("classes classes")),
        Field("largest_logit", Real),
    ),
    declare(  # one that was built directly may hold lists, as its constructor converts nothing
        "noise-model",
        NoiseModel,
        Field("classes", Array("classes") | Many(object, "classes")),
        Field("flip_matrix", Array("classes classes", "biuf")),
        Field("true_prior", check=_has_share_for_each_class),
    ),
    declare(
        "combined-votes",
        CombinedVotes,
        Field("findings", NoiseEstimate, write=CombinedVotes._with_item_hashes, check=lambda v: v.estimate._has_votes),
    ),
    declare(
        "panel",
        Panel,
        Table(
            "table",
            VoteTable,
            Field("item_count", Count("items")),
            Field("annotators", Array("annotators")),
            Field("classes", Array("classes")),
            Field("item", Codes("votes", below="items"), check=lambda table: np.all(np.diff(table.item) >= 0)),
            Field("annotator", Codes("votes", below="annotators")),
            Field("label", Codes("votes", below="classes")),
        ),
        Field("is_slices", bool),
        Field("used_features", bool),
        Field("flip_matrices", Array("annotators classes classes")),
        Field("accuracy", Array("annotators")),
        Field("doubt", Array("annotators 2")),
        Field("closest", Codes("annotators", below="annotators", least=-1)),
    ),
    declare("notice", Notice, Field("code", str), Field("message", str)),
]
