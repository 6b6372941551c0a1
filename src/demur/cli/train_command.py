"""`demur train`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from demur.cli import options
from demur.cli.console import Listener, progress, show


def train(
    files: options.Files,
    *,
    label: options.Label = None,
    votes: options.Votes = None,
    item: options.Item = None,
    annotator: options.Annotator = None,
    out: Annotated[Path, Option("--out", metavar="MODEL", help="The model file to write.")],
    model: Annotated[
        str, Option("--model", metavar="NAME", help="blend, or for two classes svc or reject-svm.")
    ] = "blend",
    reject_cost: Annotated[
        float | None, Option("--reject-cost", metavar="D", help="Abstain at this price, where an error costs 1.")
    ] = None,
    error_cost: Annotated[
        list[str] | None,
        Option("--error-cost", metavar="LABEL=COST", help="The cost of missing this true class, if not 1. Repeatable."),
    ] = None,
    minmax: Annotated[bool, Option("--minmax", help="Make the two classes' true error rates equal.")] = False,
    max_false_positives: Annotated[
        float | None, Option("--max-false-positives", metavar="RATE", help="A cap on the true false-positive rate.")
    ] = None,
    positive: options.Positive = None,
    abstain_budget: Annotated[
        float | None, Option("--abstain-budget", metavar="SHARE", help="Abstain on at most this share of cases.")
    ] = None,
    max_error: Annotated[
        float | None, Option("--max-error", metavar="RATE", help="Abstain to keep the true error under this cap.")
    ] = None,
    uncertified: Annotated[
        bool, Option("--uncertified", help="Aim at a cap on errors with no margin for chance, which accepts more.")
    ] = False,
    flip_rate: options.FlipRate = None,
    audit: options.Audit = None,
    trust_labels: Annotated[bool, Option("--trust-labels", help="Take every label as right.")] = False,
    class_prior: options.ClassPrior = None,
    trusted: options.Trusted = None,
    random_mistakes: options.RandomMistakes = None,
    true_labels: options.TrueLabels = None,
    group: options.Group = None,
    weight: options.Weight = None,
    ignore: options.Ignore = None,
    embed: options.Embed = False,
    embed_model: options.EmbedModel = None,
    confidence: options.Confidence = 0.95,
    seed: options.Seed = options.SEED,
    jobs: options.Jobs = None,
    columns: options.Columns = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    report: options.Report = None,
    as_json: options.Json = False,
) -> None:
    """Train a classifier that corrects for wrong labels, and may abstain.

    Prints the corrected error and abstention rate to expect. The noise is estimated, unless an option supplies it. Also
    writes a page beside the model: its name + -report.html.
    """
    with progress():
        from demur.jobs.job_options import FileOptions
        from demur.jobs.roles import Roles
        from demur.jobs.train_choices import NoiseChoice, RuleChoice
        from demur.jobs.train_job import TrainJob
        from demur.report.terminal_model import training_printout

        rule = RuleChoice(
            reject_cost=reject_cost,
            error_cost=error_cost or (),
            minmax=minmax,
            max_false_positives=max_false_positives,
            abstain_budget=abstain_budget,
            max_error=max_error,
            positive=positive,
            class_prior=class_prior or (),
            uncertified=uncertified,
        )
        noise = NoiseChoice(
            flip_rate=flip_rate or (),
            audit=audit,
            trust_labels=trust_labels,
            trusted=trusted or (),
            true_labels=true_labels,
        )
        outcome = TrainJob(
            files=files,
            out=out,
            roles=Roles(
                label=label,
                votes=votes or (),
                item=item,
                annotator=annotator,
                ignore=ignore or (),
                group=group,
                weight=weight,
                true_labels=true_labels,
            ),
            model=model,
            rule=rule,
            noise=noise,
            random_mistakes=random_mistakes,
            embed=options.embed_argument(embed, embed_model),
            confidence=confidence,
            seed=seed,
            jobs=jobs,
            reading=FileOptions(columns=columns, encoding=encoding, sheet=sheet),
            report=report,
        ).run(Listener())
    show(training_printout(outcome, as_json=as_json))
