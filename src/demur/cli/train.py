"""`demur train`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from typer import Option

import demur
from demur._core.errors import InputError, Notice, listed
from demur._core.text import percent
from demur.cli import options
from demur.cli.console import fail, log, note, progress, show_result, warn
from demur.cli.options import EmbedOptions, FileOptions, FitOptions, NoiseOptions, Roles

if TYPE_CHECKING:
    import numpy as np

    from demur._core.summary import Summary
    from demur.classifiers.rules.setting import Rule
    from demur.classifiers.table_model import TableModel
    from demur.cli.inputs.table import LabelledTable
    from demur.metrics.evaluate import ExpectedErrors
    from demur.metrics.results import Evaluation
    from demur.svm.stability import SelectionStability

CAP_NOT_MET = 1  # the exit status, as for a gate that does not pass
_MOST_CLASSES_SHOWN = 12  # they share a table with the overall figures
_MOST_FEATURES_SHOWN = 30
_COSTS = ("--reject-cost", "--error-cost")
_CAPS = ("--max-false-positives", "--abstain-budget", "--max-error")
_OPTIONS_BY_MODEL = {
    "blend": (*_COSTS, *_CAPS, "--minmax", "--positive", "--class-prior", "--uncertified"),
    "svc": (),
    "reject-svm": _COSTS,
}
_CASE_CONTROL = (
    "The model is for the files' rows taken together. If the trusted file was collected apart, and new rows will be "
    "like the other file's, add --class-prior unlabelled."
)
_MENDED = (
    "A model wrote {:,} of these labels. They were learned as they are, but cannot judge a model, so the values are "
    "on the labels that it replaced, and the intervals hold the figures on both. --audit DIR measures the truth."
)


@dataclass(frozen=True, kw_only=True)
class _RuleOptions:
    """How the model is to decide. Each field is named after its option."""

    reject_cost: Annotated[
        float | None, Option("--reject-cost", metavar="D", help="Abstain at this price, where an error costs 1.")
    ] = None
    error_cost: Annotated[
        list[str],
        Option("--error-cost", metavar="LABEL=COST", help="The cost of missing this true class, if not 1. Repeatable."),
    ] = field(default_factory=list)
    minmax: Annotated[bool, Option("--minmax", help="Make the two classes' true error rates equal.")] = False
    max_false_positives: Annotated[
        float | None, Option("--max-false-positives", metavar="RATE", help="A cap on the true false-positive rate.")
    ] = None
    positive: options.Positive = None
    abstain_budget: Annotated[
        float | None, Option("--abstain-budget", metavar="SHARE", help="Abstain on at most this share of cases.")
    ] = None
    max_error: Annotated[
        float | None, Option("--max-error", metavar="RATE", help="Abstain to keep the true error under this cap.")
    ] = None
    uncertified: Annotated[
        bool, Option("--uncertified", help="Aim at a cap on errors with no margin for chance, which accepts more.")
    ] = False
    class_prior: options.ClassPrior = None

    @property
    def used(self) -> dict[str, Any]:
        """Those that were given, by option."""
        defaults = asdict(_RuleOptions())
        return {f"--{name.replace('_', '-')}": value for name, value in asdict(self).items() if value != defaults[name]}

    def check(self, model: str) -> None:
        """All that can be checked without the classes."""
        from demur._core.validation import check_share

        if model not in _OPTIONS_BY_MODEL:
            raise InputError(f"--model must be one of {listed(_OPTIONS_BY_MODEL)}, not {model!r}.")
        used = self.used
        unfit = [option for option in used if option not in _OPTIONS_BY_MODEL[model]]
        if unfit:
            raise InputError(f"--model {model} does not take {unfit[0]}. Leave it out, or use --model blend.")
        costs = [option for option in used if option in _COSTS]  # together they make one rule
        rules = costs[:1] + [option for option in used if option in (*_CAPS, "--minmax")]
        if len(rules) > 1:
            raise InputError(f"{rules[0]} and {rules[1]} are different rules. Choose one.")
        if "--positive" in used and "--max-false-positives" not in used:
            raise InputError("--positive only goes with --max-false-positives. Leave it out.")
        if self.uncertified and not (self.max_false_positives or self.max_error):
            raise InputError("--uncertified only goes with --max-false-positives or --max-error. Leave it out.")
        for option in set(_CAPS) & set(used):
            check_share(option, used[option])
        if self.reject_cost is not None and not 0 < self.reject_cost < math.inf:
            raise InputError(
                f"--reject-cost must be a number above 0, where an error costs 1, not {self.reject_cost:g}."
            )

    def rule(self, classes: list[str], confidence: float) -> Rule:
        from demur.cli.inputs.classes import positive_class

        if len(classes) > 2 and (self.minmax or self.max_false_positives):
            option = "--minmax" if self.minmax else "--max-false-positives"
            raise InputError(f"{option} is for two classes, not {len(classes):,}. Use --error-cost LABEL=COST.")
        of_cap = None if self.uncertified else confidence
        if self.max_false_positives:
            positive = positive_class(self.positive, classes)
            if positive is None:
                raise InputError(f"--max-false-positives needs --positive, to say which of {listed(classes)} that is.")
            return demur.rules.NeymanPearson(self.max_false_positives, pos_label=positive, confidence=of_cap)
        if self.abstain_budget:
            return demur.rules.AbstainBudget(self.abstain_budget, confidence=confidence)
        if self.max_error:
            return demur.rules.ErrorCap(self.max_error, confidence=of_cap)
        if self.minmax:
            return demur.rules.MinMax()
        return demur.rules.LeastCost(error_costs=self.costs(classes), reject_cost=self.reject_cost)

    def costs(self, classes: list[str]) -> dict[str, float] | None:
        from demur.cli.inputs.classes import numbers_by_class

        costs = numbers_by_class("--error-cost", "COST", self.error_cost, classes)
        if 0 in costs.values():
            raise InputError("--error-cost must be above 0.")
        return dict.fromkeys(classes, 1.0) | costs if costs else None


class _Fitted(NamedTuple):
    """A model of either kind, and how it did on rows that it did not see."""

    model: TableModel
    judge: Callable[[np.ndarray], Evaluation]  # by these labels
    noise: demur.NoiseEstimate | demur.NoiseModel | None
    statement: str  # what its rule promises
    notices: Sequence[Notice]
    may_abstain: bool
    met: bool = True
    efficiency: dict[str, Any] | None = None  # as the JSON has it
    class_prior: Any = None  # the shares that it is set for, if they are not the training rows'
    stability: SelectionStability | None = None


def train(
    files: options.Files,
    *,
    roles: Roles,
    out: Annotated[Path, Option("--out", metavar="MODEL", help="The model file to write.")],
    model: Annotated[
        str, Option("--model", metavar="NAME", help="blend, or for two classes svc or reject-svm.")
    ] = "blend",
    deciding: _RuleOptions,
    known: NoiseOptions,
    trust_labels: Annotated[
        bool, Option("--trust-labels", help="Take every label as right. For only some classes, use --trusted.")
    ] = False,
    embedding: EmbedOptions,
    fit: FitOptions,
    reading: FileOptions,
    report: options.Report = None,
    as_json: options.Json = False,
) -> None:
    """Train a classifier that corrects for wrong labels, and may abstain.

    Prints the error and abstention rate to expect, which are on the given labels without a checked --audit,
    --flip-rate or --random-mistakes. Also writes a page beside the model: its name + -report.html. If a cap cannot be
    met, it writes nothing and exits with 1.
    """
    with progress():
        from demur.cli.inputs.noise import by_model, cells_to_show, labels_by_model, read_with_noise, unmended_labels
        from demur.cli.inputs.pictures import check_embed
        from demur.cli.inputs.table import no_features, tell_columns
        from demur.cli.outputs import MODEL, PageFile, save_model
        from demur.metrics.cautions import spanning
        from demur.metrics.evaluate import expected_errors
        from demur.report.pages.evaluation import training_file_page

        _check_options(roles, model, deciding, known, embedding)
        check_embed(embedding.argument, files)
        known.check(sources={"--trust-labels": trust_labels}, for_estimating={"--true-labels": roles.true_labels})
        MODEL.check(out, [*files, *(known.audit.glob("*.demur") if known.audit else ())])
        page = PageFile.choose(report, out.with_name(f"{out.stem}-report.html"), [*files, out])
        if roles.tags:
            from demur.cli.tag_models import train_on_tags

            own: dict[str, Any] = {"trust_labels": trust_labels, "reject_cost": deciding.reject_cost}
            result = train_on_tags(files, roles, known, fit, reading, embedding, **own, out=out, page=page)
            show_result(*result, as_json=as_json)
            return
        data, supplied = read_with_noise(files, roles, known, fit, reading)
        tell_columns(data.table, data.uses, data.pictures)
        if not data.features:
            raise no_features(data.table, "Ignore fewer, or add some that describe the items.")
        if data.roles.label is None and known.trusted and not deciding.class_prior:
            note(_CASE_CONTROL)

        is_by_model = by_model(data, supplied)
        if is_by_model.any() and (supplied is not None or deciding.max_error or deciding.max_false_positives):
            raise labels_by_model(data, is_by_model, "they can neither be corrected again nor vouch for a cap")
        unmended = unmended_labels(data, is_by_model) if is_by_model.any() else None
        noise = None if trust_labels or is_by_model.any() else supplied or "estimate"
        if model == "blend":
            fitted = _fit_blend(data, noise, deciding, known, fit, embedding)
        else:
            fitted = _fit_svm(data, noise, deciding, known, fit, model)
        log.info("Measuring")
        judged = fitted.judge(data.y)
        if unmended is not None:
            judged = spanning(fitted.judge(unmended), judged)
            aim, _, _ = fitted.statement.partition(" This assumes")  # the rest takes the model's labels as right
            fitted = fitted._replace(statement=f"{aim} {_MENDED.format(is_by_model.sum())}", efficiency=None)
        warnings = _warnings(data, [*getattr(noise, "warnings", ()), *fitted.notices, *judged.warnings], fitted.noise)
        if fitted.met:
            save_model(fitted.model, data.table, out)
            page.write(
                lambda: training_file_page(
                    judged,
                    noise=fitted.noise,
                    source=data.source,
                    warnings=warnings,
                    statement=" ".join([fitted.statement, *_selection(fitted)]),
                    other_mix=fitted.class_prior is not None,
                    cells=cells_to_show(data, fitted.noise),
                )
            )
    expected = expected_errors(judged, fitted.class_prior, may_abstain=fitted.may_abstain)
    sources = {
        "flip-rates": known.flip_rate,
        "audit": known.audit,
        "none": noise is None,
        "votes": data.roles.has_votes,
    }
    content = _json(fitted, judged, expected, [*options.given(sources), "columns"][0])
    content = {"model": model, "out": str(out) if fitted.met else None, **content}
    if fitted.met or as_json:
        show_result([_summary(fitted, judged, expected, out, warnings)], content, as_json=as_json)
    if not fitted.met:
        warn(notice for notice in warnings if notice.message != fitted.statement)
        fail(f"The cap cannot be met, so {out} was not written. {fitted.statement}", CAP_NOT_MET)


def _check_options(
    roles: Roles, model: str, deciding: _RuleOptions, known: NoiseOptions, embedding: EmbedOptions
) -> None:
    unfit = {option: option != "--reject-cost" for option in deciding.used} | {f"--model {model}": model != "blend"}
    roles.check_tags(unfit | {"--trusted": known.trusted, "--flip-rate": known.flip_rate})
    deciding.check(model)
    if model != "blend" and embedding.argument:
        raise InputError(f"--embed works with --model blend, and not with {model}. Leave out one of the two.")


def _fit_blend(
    data: LabelledTable,
    noise: Any,
    deciding: _RuleOptions,
    known: NoiseOptions,
    fit: FitOptions,
    embedding: EmbedOptions,
) -> _Fitted:
    from demur.classifiers.noise_aware import rule_notices, shares_for_use
    from demur.classifiers.table_model import TableModel, held_out_evaluation
    from demur.cli.inputs.classes import assumed, prior_of_model
    from demur.cli.inputs.table import in_terms_of
    from demur.cli.outputs import intervals_json

    settings = assumed(known, data.roles, data.classes)
    if isinstance(noise, demur.NoiseEstimate):  # it has its own setting, which only the option overrides
        settings["random_mistakes"] = None
    model = demur.NoiseAwareClassifier(
        noise=noise,
        classes=data.classes,
        rule=deciding.rule(data.classes, fit.confidence),
        class_prior=prior_of_model(deciding.class_prior or (), data.classes),
        embed=embedding.argument,
        random_state=fit.seed,
        n_jobs=fit.jobs,
        **settings,
    )
    per_row = data.per_row
    with in_terms_of(data.table):
        model.fit(data.features_for_model(embedding.argument, fit.jobs), data.y, **per_row)
    decision = model.decision_
    efficiency = None
    if decision.efficiency is not None and decision.efficiency_interval is not None:
        efficiency = intervals_json(model.classes_.tolist(), decision.efficiency, decision.efficiency_interval)
    return _Fitted(
        model=TableModel.of(model),
        judge=partial(held_out_evaluation, model, confidence=fit.confidence, seed=fit.seed),
        noise=model.noise_,
        statement=decision.statement,
        notices=[*model.warnings_, *rule_notices(model)],
        may_abstain=decision.abstain_above < math.inf,
        met=decision.met,
        efficiency=efficiency,
        class_prior=shares_for_use(model),
    )


def _fit_svm(
    data: LabelledTable, noise: Any, deciding: _RuleOptions, known: NoiseOptions, fit: FitOptions, name: str
) -> _Fitted:
    import numpy as np

    from demur.classifiers.correction import usable
    from demur.classifiers.rules.kinds import least_cost_statement
    from demur.classifiers.svc.on_tables import TableSvm
    from demur.cli.inputs.classes import assumed
    from demur.cli.inputs.table import in_terms_of
    from demur.metrics.truth import refuse_features_in_labels, truth_of
    from demur.noise.following import on_table

    estimator = _unfitted_svm(data, deciding, name)
    per_row = data.per_row
    notices = []
    if isinstance(noise, str):
        settings = assumed(known, data.roles, data.classes)
        with in_terms_of(data.table):
            noise = demur.estimate_noise(data.X, data.y, classes=data.classes, **per_row, **settings, **fit.arguments)
        notices = noise.warnings
    if isinstance(noise, demur.NoiseEstimate):
        noise = on_table(noise, None, data.y)  # once, since the folds get other features and only some rows
    truth = usable(truth_of(noise, len(data.classes), same_rows=False))  # an SVM takes only the rates of a check
    noise = truth.noise
    estimator.set_params(noise=noise, random_state=fit.seed, n_jobs=fit.jobs)
    with in_terms_of(data.table):
        refuse_features_in_labels(truth)
        svm = TableSvm.prepare(
            estimator, data.X, data.y, groups=per_row.get("groups"), weight=per_row.get("sample_weight"), seed=fit.seed
        )
    judge = partial(svm.judge, svm.cross_validate(), confidence=fit.confidence)
    log.info("Training on all rows")
    model = svm.fit(np.arange(len(data.y)))
    notices = [*svm.notices, *truth.doubts, *notices, *model.estimator.warnings_]
    if isinstance(model.estimator, demur.RejectSVC) and not model.estimator.converged_:
        message = "The linear program was not solved exactly, so the model may not be the best. Cap extreme values."
        notices.append(Notice("not_converged", message))
    price = estimator.reject_cost if isinstance(estimator, demur.RejectSVC) else None
    statement = least_cost_statement(truth, reject_cost=price, has_costs=False)
    return _Fitted(
        model, judge, noise, statement, notices, may_abstain=price is not None, stability=svm.stability(model)
    )


def _unfitted_svm(data: LabelledTable, deciding: _RuleOptions, name: str) -> demur.RejectSVC | demur.NoiseAwareSVC:
    import pandas as pd

    from demur.classifiers.svc.on_tables import LEAST_ROWS_PER_CLASS

    if len(data.classes) > 2:
        raise InputError(f"--model {name} is for two classes, not {len(data.classes):,}. Use --model blend.")
    counts = pd.Series(data.y).value_counts()
    if counts.min() < LEAST_ROWS_PER_CLASS:
        raise InputError(
            f"--model {name} needs {LEAST_ROWS_PER_CLASS} rows of each class to cross-validate, and "
            f"{listed([counts.idxmin()])} has {counts.min()}. Use --model blend."
        )
    if name == "svc":
        return demur.NoiseAwareSVC()
    price = deciding.reject_cost or demur.RejectSVC().reject_cost
    return demur.RejectSVC(reject_cost=price, error_costs=deciding.costs(data.classes))


def _warnings(data: LabelledTable, notices: Sequence[Notice], noise: Any) -> list[Notice]:
    import pandas as pd

    from demur.cli.inputs.noise import is_of_rows
    from demur.metrics.truth import unsettled

    notices = unsettled(notices, noise if is_of_rows(noise, data) else None)
    # A class that gets no answers is the rule's doing, and shows in the figures. More rows would not change it.
    # An audit's wording on missing labels promises them a suggested label, which training does not give.
    kept = [notice for notice in notices if notice.code not in ("undefined_measure", "missing_labels")]
    if missing := pd.isna(data.y).sum():
        kept.append(Notice("missing_labels", f"{missing:,} rows have no label and are left out."))
    return [*data.table.notices, *kept]


def _selection(fitted: _Fitted) -> list[str]:
    """Sentences that name a sparse SVM's features and say how stable they are, if it is one."""
    from demur.svm.stability import stability_statement

    svm = fitted.model.estimator
    if not isinstance(svm, demur.RejectSVC) or fitted.stability is None:
        return []
    scaled = svm.coef_[0] * (1 if svm.scale_ is None else svm.scale_)
    weights = dict(zip(svm.selected_features_.tolist(), scaled[scaled != 0].tolist(), strict=True))
    frequency = fitted.stability.features["frequency"].to_dict()
    strongest = sorted(weights, key=lambda name: -abs(weights[name]))
    named = [f"{name!r} ({weights[name]:+.3g}, {frequency[name]:.0%})" for name in strongest[:_MOST_FEATURES_SHOWN]]
    rest = " --json has them all." if len(named) < len(weights) else ""
    return [
        f"It selected {len(weights):,} of {svm.coef_.size:,} features. With their weights for "
        f"{listed(svm.classes_[1:])} once scaled, and the share of refits that selected them, strongest first: "
        f"{', '.join(named) or 'none'}.{rest}",
        stability_statement(fitted.stability),
    ]


def _summary(
    fitted: _Fitted, judged: Evaluation, expected: ExpectedErrors, out: Path, warnings: list[Notice]
) -> Summary:
    import pandas as pd

    from demur._core.summary import Summary
    from demur.cli.outputs import saved_note
    from demur.metrics.results import ABOUT_POPULATION, assumptions, standing
    from demur.noise.wording import says_little

    words = standing(judged)
    measures = {"error among answered cases": expected.error, "abstention rate": expected.abstention_rate}
    measures |= {f"error on {name!r}": one for name, one in islice(expected.by_class.items(), _MOST_CLASSES_SHOWN)}
    rows = {
        name: [
            "not known yet" if judged.corrected and says_little(one.low, one.high) else percent(one.value),
            f"{percent(one.low)} to {percent(one.high)}",
            percent(one.uncorrected),
        ]
        for name, one in measures.items()
        if not math.isnan(one.value)
    }
    columns = [words.column, f"{100 * judged.confidence:g}% interval", "uncorrected"]
    notes = []
    if len(expected.by_class) > _MOST_CLASSES_SHOWN:
        notes.append(f"--json has all {len(expected.by_class):,} classes.")
    if 0 < expected.abstention_rate.value < 1:
        notes.append("A class's error also counts answered cases only, and a class with none is left out.")
    if expected.at_class_prior is not None:
        shown = {name: "n/a" if share is None else percent(share) for name, share in expected.at_class_prior.items()}
        notes.append(
            "These are for the training rows' mix of classes. At --class-prior, the error comes to "
            f"{shown['error']} and the abstention rate to {shown['abstention_rate']}."
        )
    notes += [f"Rule: {fitted.statement}", *_selection(fitted)]
    uncorrected = " The uncorrected figures take the given labels as right." if judged.corrected else ""
    table = pd.DataFrame.from_dict(rows, orient="index", columns=columns)
    subject = f"Errors {words.phrase}" if words.caveat else f"What to expect {words.phrase}"
    return Summary(
        headline=f"{subject}, from cross-validation on {judged.rows:,} rows. {words.caveat}".strip(),
        tables=[table if judged.corrected else table.drop(columns="uncorrected")],
        notes=[*notes, f"{assumptions(judged)}{uncorrected} {ABOUT_POPULATION}", saved_note(out)],
        warnings=warnings,
    )


def _json(fitted: _Fitted, judged: Evaluation, expected: ExpectedErrors, noise_source: str) -> dict[str, Any]:
    import numpy as np

    from demur.cli.outputs import basis_json, measures_json

    noise = fitted.noise
    rates = np.zeros(len(judged.classes)) if noise is None else noise.flip_rates
    svm = fitted.model.estimator
    return {
        "selected_features": svm.selected_features_.tolist() if isinstance(svm, demur.RejectSVC) else None,
        "selection_stability": None if fitted.stability is None else _stability_json(fitted.stability),
        "columns": dict(fitted.model.kinds),
        "rule": {"statement": fitted.statement, "met": fitted.met},
        "efficiency": fitted.efficiency,
        **basis_json(judged, noise_source, rates),
        "corrected": judged.corrected,
        "intervals_about": "population",
        **measures_json({"error": expected.error, "abstention_rate": expected.abstention_rate}),
        "error_by_class": measures_json(expected.by_class),
        "at_class_prior": expected.at_class_prior,
    }


def _stability_json(stability: SelectionStability) -> dict[str, Any]:
    features = stability.features.drop(columns="coef").reset_index()
    return {
        "index": None if math.isnan(stability.index) else stability.index,
        "subsamples": len(stability.sizes),
        "mean_selected": float(stability.sizes.mean()),
        "features": features.astype(object).where(features.notna(), None).to_dict("records"),
    }
