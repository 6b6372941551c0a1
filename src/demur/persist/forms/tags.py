"""The saved forms of tags, and of their estimates, checks, reviews and classifiers."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from demur._core.errors import Notice
from demur._core.labels import MISSING, UNSURE
from demur._core.row_keys import RowKeys
from demur._core.tags import Tags, bits_of, codes_of_bits
from demur.classifiers.noise_aware import NoiseAwareClassifier
from demur.classifiers.tags import Tagger
from demur.metrics.results import Measure
from demur.metrics.tags import TagEvaluation
from demur.noise.tags import TagCheck, TagEstimate, TagRates
from demur.persist.fields import (
    Among,
    Array,
    ByName,
    Codes,
    Count,
    Field,
    Many,
    Part,
    Table,
    declare,
    declare_estimator,
)
from demur.persist.forms.checks import FEATURES, fits_table
from demur.persist.forms.classifiers import PARAMETERS
from demur.persist.record import Form
from demur.review.brief import Brief
from demur.review.features import Encoded, with_encoded
from demur.review.tags.plan import TagPlan
from demur.review.tags.progress import LearnedTags, TagPool, TagProgress
from demur.review.tags.review import TagReview
from demur.scoring.blend import Blend
from demur.scoring.tags import TagStack
from demur.survey.looks import Looks
from demur.survey.tag_checkers import TagVerdicts
from demur.survey.tags import TagSurvey

_ESTIMATE = Part(TagEstimate, scores=Array("rows tags"))


def _plain_index(tags: Tags) -> np.ndarray | None:
    """One that holds neither text nor numbers, such as dates, is left out."""
    is_plain = tags.index is not None and tags.index.inferred_type in ("string", "integer", "floating")
    return tags.index.to_numpy() if tags.index is not None and is_plain else None


def _numbered(looks: Looks) -> Looks:
    """A code of many tags fits in no array, so each answer's code becomes its line in `_named`."""
    answers = (one._replace(code=min(one.code, 0) or at) for at, one in enumerate(looks.answers))
    return Looks(looks.asks, tuple(answers))


def _named(found: TagEstimate) -> np.ndarray:
    return bits_of([max(answer.code, 0) for answer in found._looks.answers], len(found.classes))


def _estimate(*, _looks: Looks, named: np.ndarray, **fields: Any) -> TagEstimate:
    codes = dict(enumerate(codes_of_bits(named))) | {MISSING: MISSING, UNSURE: UNSURE}
    answers = tuple(answer._replace(code=codes[answer.code]) for answer in _looks.answers)
    return TagEstimate(_looks=Looks(_looks.asks, answers), **fields)


def _plan(*, estimate: Any, encoded: Encoded | None, size: int, _seed: int, _checkers_right: bool) -> TagPlan:
    found: Any = with_encoded(estimate, encoded)
    return TagPlan._design(found, size, _seed, _checkers_right)


def _review(
    *, audit: Any, encoded: Encoded | None, since_version: np.ndarray, learned: LearnedTags, **rest: Any
) -> TagReview:
    found: Any = with_encoded(replace(audit, _looks=Looks()), encoded)
    review = TagReview.__new__(TagReview)
    review._begin(found, TagPool.of(found, since_version), **rest)
    review._log = audit._looks
    review._fitted = TagProgress(found, review._pool, review._log, saved=learned, brief=review._brief)
    return review


_CLASSIFIER = declare_estimator(
    "tag-classifier",
    NoiseAwareClassifier,
    PARAMETERS,
    Field("classes", Array("tags")),
    Field("feature_count", Count("columns") | None, "n_features_in_"),
    Field("feature_names", Array("columns") | None, "feature_names_in_"),
    Field("scorer", Part(Blend, stack=Part(TagStack, bias=Array("tags")))),
    Field("noise_in_use", None, "noise_"),
    Field("warnings", Many(Notice), read=list),
    Field("flips", Array("2 tags"), None, write=lambda model: model.tagger_.flips),
    Field("evaluation", Part(TagEvaluation, classes=Array("tags")), None, write=lambda model: model.tagger_.evaluation),
    fitted_if_has="tagger_",
    finish=lambda model, fitted: setattr(model, "tagger_", Tagger(fitted["flips"], fitted["evaluation"])),
)

FORMS: list[Form[Any]] = [
    replace(_CLASSIFIER, cls=Tagger),  # type: ignore[arg-type]
    declare(
        "tag-stack",
        TagStack,
        Field("weights", Array("members")),
        Field("bias", Array("tags")),
        Field("flip_matrix", Array("2 2")),
        Field("largest_logit", float),
    ),
    declare("measure", Measure, *(Field(name, float) for name in ("value", "low", "high", "uncorrected"))),
    declare(
        "tag-evaluation",
        TagEvaluation,
        Field("classes", Array("tags")),
        Field("rows", Count()),
        Field("pos_label", None),
        Field("average", str),
        Field("confidence", float),
        Field("basis", Among(("given-labels", "spot-check"))),
        Field("corrected", bool),
        Field("random_mistakes", bool),
        Field("warnings", Many(Notice), read=list),
        Field("measures", ByName(Measure)),
        Field("by_class", ByName(ByName(Measure), "tags")),
    ),
    declare(
        "tags",
        Tags,
        Field("names", Array("tags"), read=lambda names: names.astype(object)),
        Field("values", Array("rows tags", "b")),
        Field(
            "index", Array("rows") | None, write=_plain_index, read=lambda one: None if one is None else pd.Index(one)
        ),
        Field("separator", str | None),
        build=Tags._of,
    ),
    declare(
        "tag-rates",
        TagRates,
        Field("missed", Array("tags 3")),
        Field("added", Array("tags 3")),
        Field("true_prior", Array("tags 3")),
        Field("wrong_share", Array("3")),
        Field("measured", Array("tags", "b")),
    ),
    declare(
        "tag-estimate",
        TagEstimate,
        Field("given", Part(Tags, values=Array("rows tags"))),
        Field("scores", Array("rows tags", "f")),
        Field("random_mistakes", bool),
        Field("confidence", float),
        Field("labels_alone", Part(TagRates, measured=Array("tags")), "_labels_alone"),
        Field("flips", Array("2 tags"), "_flips"),
        Field("notices", Many(Notice), "_notices", read=tuple),
        Field("seed", int, "_seed"),
        Field("check", Part(TagCheck, _survey=Part(TagSurvey, held_out=Array("rows tags"))) | None),
        Field(
            "looks",
            Looks,
            "_looks",
            write=lambda found: _numbered(found._looks),
            check=lambda found: fits_table(found._looks, rows=len(found.given), classes=2 ** len(found.classes)),
        ),
        Field("named", Array("_ tags", "b"), write=_named),
        Field("probabilities", Array("rows tags", "f") | None, "_believed"),
        Field("best", Array("rows tags", "b") | None, "_best"),
        Field("keys", RowKeys | None, "_keys"),
        build=_estimate,
    ),
    declare(
        "tag-check",
        TagCheck,
        Field("rows_checked", Count()),
        Field("rows_wrong", Count()),
        Field("rows_unsure", Count()),
        Field("rows_to_halve", int),
        Field("notices", Many(Notice), "_notices", read=tuple),
        Table(
            "_survey",
            TagSurvey,
            Field("held_out", Array("rows tags", "f")),
            Field("unreached", Array("rows")),
            Field("checked", Codes("checked", below="rows")),
            Field("is_unsure", Array("checked", "b")),
            Field("observed", Array("checked tags", "f")),
            Field("imputed", Array("_ checked tags", "b")),
            Field("design_weights", Array("checked")),
            Field("largest_weight", float),
            Field("hidden", Array("tags")),
            Field("hidden_share", float),
            Field("seed", int),
        ),
    ),
    declare(
        "tag-plan",
        TagPlan,
        Field("estimate", _ESTIMATE),
        FEATURES,
        Field("size", Count(), write=lambda plan: len(plan.rows)),
        Field("seed", int, "_seed"),
        Field("checkers_right", bool, "_checkers_right"),
        build=_plan,
    ),
    declare(
        "tag-review",
        TagReview,
        Field("audit", _ESTIMATE, write=lambda review: replace(review._progress.alone, _looks=review._all_looks)),
        FEATURES,
        Field("since_version", Codes("rows"), write=lambda review: review._pool.since_version),
        Field(
            "learned",
            Part(LearnedTags, held_out=Array("rows tags")),
            write=lambda review: review._progress.learned,
            check=lambda review: (
                len(review._progress.learned.verdicts.posterior) == len(review._progress.evidence.given)
            ),
        ),
        Field("budget", int | None, write=lambda review: review._budget),
        Field("seed", int, write=lambda review: review._seed),
        Field("checkers_right", bool, write=lambda review: review._checkers_right),
        Field("version", Count(), write=lambda review: review._version),
        Field("brief", Brief, write=lambda review: review._brief),
        build=_review,
    ),
    declare(
        "learned-tags",
        LearnedTags,
        Field("held_out", Array("rows tags", "f")),
        Field("least_lead", float, "lead"),
        Table(
            "verdicts",
            TagVerdicts,
            Field("posterior", Array("decided tags")),
            Field("imputed", Array("_ decided tags", "b")),
        ),
    ),
]
