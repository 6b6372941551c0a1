"""The saved forms of looks, checks, reviews and mixture proportions."""

from collections.abc import Container, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from demur._core.errors import InputError, Notice
from demur._core.labels import MISSING, UNSURE
from demur._core.row_keys import GONE, RowKeys
from demur._core.rows import Block
from demur.audit.mixture import MixtureProportion
from demur.noise.calibration import Calibration
from demur.noise.check import CheckSummary
from demur.noise.estimate import NoiseEstimate
from demur.noise.model import Rates
from demur.persist.fields import Among, Array, Codes, Count, Field, Many, Part, Recipe, Table, declare
from demur.persist.record import Form, Record
from demur.review.brief import GOALS, NO_SEGMENT, Brief, Earlier, Segments
from demur.review.features import Encoded, with_encoded
from demur.review.mistakes import CASE_COVARIATES, COVARIATES, Floors, MistakeDesign, Mistakes, case_covariate_width
from demur.review.names import EncodedNames
from demur.review.plan import DOUBT_RECIPES, DRAW_RECIPES, NO_STRATUM, CheckPlan, Strata
from demur.review.progress import Learned, Progress, pool_of
from demur.review.review import Review
from demur.survey.beliefs import Beliefs, RowPosteriors
from demur.survey.checkers import Verdicts
from demur.survey.logit import ConditionalLogit
from demur.survey.looks import AUTHORITIES, PURPOSES, Answer, Ask, Authority, Looks, Purpose
from demur.survey.totals import Sample, Survey

_MODEL = Part(Mistakes, model=Part(ConditionalLogit, offset=Array("classes+1"))) | Part(
    RowPosteriors, probabilities=Array("rows classes+1")
)


def _rises(positions: np.ndarray) -> bool:
    return bool((np.diff(positions) > 0).all())


def _are_rows_of_model(beliefs: Beliefs) -> bool:
    rows = len(beliefs.model.probabilities) if isinstance(beliefs.model, RowPosteriors) else np.inf
    return _rises(beliefs.positions) and bool((beliefs.positions < rows).all())


def _of_asks(name: str, kind: type = int) -> Any:
    return lambda looks: np.array([getattr(ask, name) for ask in looks.asks], dtype=kind)


def _of_answers(name: str) -> Any:
    return lambda looks: np.array([getattr(answer, name) for answer in looks.answers], dtype=int)


def _looks(
    *,
    purposes: list[Purpose],
    asked_of: list[str | None],
    checkers: list[str | None],
    authorities: list[Authority],
    **arrays: np.ndarray,
) -> Looks:
    lists = {name: values.tolist() for name, values in arrays.items()}
    return Looks(
        asks=tuple(
            map(
                Ask,
                lists["asked"],
                purposes,
                lists["probabilities"],
                lists["versions"],
                asked_of,
                lists["answers_before"],
            )
        ),
        answers=tuple(map(Answer, lists["answered"], lists["answers"], checkers, lists["look_numbers"], authorities)),
    )


def fits_table(looks: Looks, *, rows: int, classes: int) -> bool:
    return all(ask.position < rows for ask in looks.asks) and all(
        answer.position < rows and answer.code <= classes for answer in looks.answers
    )


def _encoded(holder: CheckPlan | Review) -> Encoded | None:
    features = holder._audit._features
    return None if features is None else features.encoded


def _names_fit_design(rows: Encoded) -> bool:
    points = [] if rows.names is None else rows.names.points
    return all(sparse.issparse(one) and one.shape[1] == rows.design.shape[1] for one in points)


# A plan or a review is saved with its encoded features, so that it learns from the answers as it would have.
FEATURES = Field("encoded", Part(Encoded, items=Array("rows")) | None, write=_encoded)
_IN_MEMORY = Part(NoiseEstimate, _rows=Part(Block, scores=Array("rows classes")))


def _plan(*, estimate: NoiseEstimate, encoded: Encoded | None, **fields: Any) -> CheckPlan:
    return CheckPlan(estimate=with_encoded(estimate, encoded), **fields)


def _review(
    *,
    audit: NoiseEstimate,
    encoded: Encoded | None,
    since_version: np.ndarray,
    looks: Looks,
    learned: Learned,
    **rest: Any,
) -> Review:
    audit = with_encoded(audit, encoded)
    review = Review.__new__(Review)
    review._begin(audit, pool_of(audit, since_version=since_version), **rest)
    review._log = looks
    review._fitted = Progress(audit, review._pool, looks, saved=learned, brief=review._brief)
    return review


def _has_each_decided_row(review: Review) -> bool:
    progress = review._progress
    return len(progress.learned.cross_fitted) == len(progress.decided)


def _fits_rows(review: Review) -> bool:
    brief = review._brief
    columns = [None if brief.segments is None else brief.segments.codes, brief.groups, brief.stated_confidence]
    return all(column is None or len(column) == len(review._pool.rows) for column in columns)


def _plain_names(segments: Segments) -> np.ndarray:
    """Names that are neither text nor numbers, such as dates or ranges, are saved as text."""
    names = segments.names
    is_plain = names.dtype.kind != "M" and all(isinstance(name, str | int | float) for name in names.tolist())
    return names if is_plain else pd.Index(names).astype(str).to_numpy(object)


def _write_mistakes(mistakes: Mistakes) -> dict[str, Any]:
    """Coefficients are stored under their covariates' names, so that a later release can add or reorder those."""
    design = mistakes.design
    model = mistakes.model
    widths = [case_covariate_width(name, classes=len(model.offset) - 1) for name in design.case_names]
    case_coefficients = np.split(model.case_coefficients, np.cumsum(widths)[:-1])
    return {
        "calibration": design.calibration,
        "posterior_floor": design.floors.posterior,
        "score_floor": design.floors.score,
        "tiny_score_floor": design.floors.tiny_score,
        "scales": design.scales,
        "coefficients": dict(zip(design.scales, model.coefficients.tolist(), strict=True)),
        "case_coefficients": dict(zip(design.case_names, case_coefficients, strict=True)),
        "offset": model.offset,
    }


def _read_mistakes(record: Record) -> Mistakes:
    offset = record.array("offset", None)
    scales = _by_name(record, "scales")
    coefficients = _by_name(record, "coefficients")
    case_coefficients = _by_name(record, "case_coefficients")
    names = tuple(coefficients.fields)
    case_names = tuple(case_coefficients.fields)
    _require_known(names, COVARIATES, "covariate")
    _require_known(case_names, CASE_COVARIATES, "covariate")

    outcomes = len(offset)
    case_rows = [
        case_coefficients.array(name, case_covariate_width(name, outcomes - 1), outcomes) for name in case_names
    ]
    design = MistakeDesign(
        calibration=record.part("calibration", Calibration),
        floors=Floors(
            posterior=record.part("posterior_floor", float),
            score=record.part("score_floor", float),
            tiny_score=record.part("tiny_score_floor", float),
        ),
        scales={name: scales.part(name, float) for name in names},
        case_names=case_names,
    )
    record.require(len(scales.fields) == len(names), "coefficients")
    model = ConditionalLogit(
        coefficients=np.array([coefficients.part(name, float) for name in names]),
        case_coefficients=np.vstack(case_rows),
        offset=offset,
    )
    return Mistakes(design=design, model=model)


def _by_name(record: Record, name: str) -> Record:
    """A field that maps names to values, as a record, so that each value can be checked like a field."""
    values = record.part(name, dict)
    record.require(len(values) > 0, name)
    return Record(f"{record.kind}'s {name}", values)


def _require_known(names: Iterable[str], known: Container[str], what: str) -> None:
    for name in names:
        if name not in known:
            raise InputError(f"This file uses the {what} {name!r}, which this demur does not know. Upgrade demur.")


FORMS: list[Form[Any]] = [
    declare(
        "looks",
        Looks,
        Field("asked", Codes("asks", least=GONE), write=_of_asks("position")),
        Field("purposes", Many(Among(PURPOSES), "asks"), write=lambda looks: [ask.purpose for ask in looks.asks]),
        Field(
            "probabilities",
            Array("asks"),
            write=_of_asks("probability", float),
            check=lambda looks: all(0 < ask.probability <= 1 for ask in looks.asks),
        ),
        Field("versions", Codes("asks"), write=_of_asks("version")),
        Field("asked_of", Many(str | None, "asks"), write=lambda looks: [ask.checker for ask in looks.asks]),
        Field("answers_before", Codes("asks"), write=_of_asks("answers_before")),
        Field("answered", Codes("answers"), write=_of_answers("position")),
        Field("answers", Codes("answers", least=UNSURE), write=_of_answers("code")),
        Field("checkers", Many(str | None, "answers"), write=lambda looks: [one.checker for one in looks.answers]),
        Field("look_numbers", Codes("answers"), write=_of_answers("look")),
        Field(
            "authorities",
            Many(Among(AUTHORITIES), "answers"),
            write=lambda looks: [one.authority for one in looks.answers],
        ),
        build=_looks,
    ),
    declare(
        "row-keys",
        RowKeys,
        Field("columns", Many(str), read=tuple),
        Field("cells", Array("rows", "u") | None),
        Field("ids", Array("rows", "u") | None),
        Field("index", Array("rows", "u") | None),
    ),
    declare(
        "encoded-rows",
        Encoded,
        Field("design", Array("rows _", may_be_sparse=True)),
        Field(
            "items", Codes("rows", below="rows"), check=lambda rows: np.array_equal(rows.items[rows.items], rows.items)
        ),
        Field("names", EncodedNames | None, check=_names_fit_design),
    ),
    declare(
        "encoded-names",
        EncodedNames,
        Field("names", Many(str, "names")),
        Field("points", Many(Array("names _", may_be_sparse=True))),
    ),
    declare(
        "check-plan",
        CheckPlan,
        Field("estimate", _IN_MEMORY | Part(NoiseEstimate, classes=Array("classes"))),
        FEATURES,
        Field("strata", Part(Strata, index=Array("classes _"), sizes=Array("strata")), "_strata"),
        Field("drawn", Part(Block, scores=Array("drawn classes")), "_drawn"),
        Field("stratum", Codes("drawn", below="strata"), "_stratum"),
        Field("seed", int, "_seed"),
        Field("checkers_right", bool, "_checkers_right"),
        build=_plan,
    ),
    declare(
        "strata",
        Strata,
        Field("calibration", Calibration),
        Field("doubt_recipe", Recipe(DOUBT_RECIPES)),
        Field("draw_recipe", Recipe(DRAW_RECIPES)),
        Field("band_edges", Array("edges")),
        Field("sizes", Array("strata")),
        Field("shares", Array("strata")),
        Field("stratum_of_cell", Codes("_ edges+1", below="strata", least=NO_STRATUM), "index"),
    ),
    declare(
        "review",
        Review,
        Field("audit", _IN_MEMORY, write=lambda review: replace(review._progress.alone, _features=None)),
        FEATURES,
        Field("since_version", Codes("rows"), write=lambda review: review._pool.since_version),
        Field(
            "looks",
            Looks,
            write=lambda review: review._all_looks,
            check=lambda review: fits_table(review._log, rows=len(review._pool.rows), classes=len(review.classes)),
        ),
        Field(
            "learned",
            Part(Learned, model=_MODEL),
            write=lambda review: review._progress.learned,
            check=_has_each_decided_row,
        ),
        Field("budget", int | None, write=lambda review: review._budget),
        Field("seed", int, write=lambda review: review._seed),
        Field("checkers_right", bool, write=lambda review: review._checkers_right),
        Field("version", Count(), write=lambda review: review._version),
        Field(
            "brief",
            Brief | None,
            write=lambda review: review._brief,
            read=lambda brief: brief or Brief(),
            check=_fits_rows,
        ),
        build=_review,
    ),
    declare(
        "brief",
        Brief,
        Field("goal", Among(GOALS)),
        Field("grades", Array("grades") | None),
        Field("segments", Part(Segments, codes=Array("rows")) | None),
        Field("groups", Codes("rows", below="rows") | None),
        Field("stated_confidence", Array("rows", "f") | None),
        Field("earlier", Earlier | None),
        Field("index", Array("rows", "u") | None),
    ),
    declare(
        "segments",
        Segments,
        Field("names", Array("segments"), write=_plain_names),
        Field("codes", Codes("rows", below="segments", least=NO_SEGMENT)),
        Field("column", str | None),
    ),
    declare(
        "earlier-batch",
        Earlier,
        Field("estimate", _IN_MEMORY, check=lambda earlier: earlier.estimate.check is not None),
        Field("segments", Part(Segments, codes=Array("rows")) | None),
    ),
    declare(
        "learned",
        Learned,
        Field("model", _MODEL),
        Field("least_lead", float, "lead"),
        Field("cross_fitted", Array("decided classes+1")),
        Table(
            "verdicts",
            Verdicts,
            Field("posterior", Array("decided classes+1")),
            Field("imputed", Codes("_ decided", below="classes+1")),
            Field("slip_rate", float),
        ),
    ),
    declare(
        "spot-check",
        CheckSummary,
        Field("survey", Part(Survey, sample=Part(Sample, held_out=Array("checked classes+1"))), "_survey"),
        Field("rates", Part(Rates, joint=Array("classes+1 classes")), "_rates"),
        Field("residual_weights", Array("checked"), "_residual_weights"),
        Field("rows_checked", Count()),
        Field("rows_wrong", Count()),
        Field("rows_unsure", Count()),
        Field("agrees", bool),
        Field("rows_to_halve", int),
        Field("flag_above", float, "_flag_above"),
        Field("notices", Many(Notice), "_notices", read=tuple),
    ),
    declare(
        "survey",
        Survey,
        Field(
            "checked",
            Part(Block, scores=Array("checked classes")),
            check=lambda survey: len(survey.checked) > 0 and _rises(survey.checked.position),
        ),
        Table(
            "sample",
            Sample,
            Field("observed", Array("checked classes+1")),
            Field(
                "imputed",
                Codes("_ checked", below="classes+1", least=UNSURE),
                check=lambda one: MISSING not in one.imputed,
            ),
            Field("cross_fitted", Array("checked classes+1"), "held_out"),
            Field("weight", Array("checked")),
            Field("design_weights", Array("checked"), check=lambda sample: (sample.design_weights >= 0).all()),
            Field("hidden_share", float),
            Field("units", Array("checked", "i") | None),
        ),
        Field("largest_weight", Array("classes")),
        Field("beliefs", Part(Beliefs, trusted=Array("classes"))),
        Field("unreached_positions", Codes("unreached"), check=lambda survey: _rises(survey.unreached_positions)),
        Field("unreached_shares", Array("unreached")),
    ),
    declare(
        "beliefs",
        Beliefs,
        Field("trusted", Array("classes")),
        Field("model", _MODEL),
        Field("answered", Codes("answered"), "positions", check=_are_rows_of_model),
        Field("answers", Codes("answered", below="classes+1", least=UNSURE)),
        Field("posteriors", Array("answered classes+1")),
        Field("is_overruled", Array("answered", "b")),
        Field("least_lead", float, "lead"),
    ),
    declare("row-posteriors", RowPosteriors, Field("probabilities", Array("rows outcomes"))),
    Form("mistake-model", Mistakes, _write_mistakes, _read_mistakes),
    declare(  # the record that holds it says what the covariates are
        "conditional-logit",
        ConditionalLogit,
        Field("coefficients", Array("covariates")),
        Field("offset", Array("outcomes")),
        Field("case_coefficients", Array("columns outcomes")),
    ),
    declare(
        "mixture-proportion",
        MixtureProportion,
        Field("value", float),
        Field("low", float),
        Field("high", float),
        Field("upper", float),
        Field("weights", Array("rows")),
        Field("sweights", Array("rows") | None),
        Field("warnings", Many(Notice), read=list),
    ),
]
