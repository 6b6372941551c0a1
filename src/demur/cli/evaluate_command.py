"""`demur evaluate`."""

from typing import Annotated

from typer import Option

from demur.cli import options
from demur.cli.console import Listener, progress, show


def evaluate(
    file: options.File,
    *,
    label: Annotated[str | None, Option("--label", metavar="COL", help="The column of given labels.")] = None,
    votes: options.Votes = None,
    item: options.Item = None,
    annotator: options.Annotator = None,
    prediction: Annotated[
        str, Option("--prediction", metavar="COL", help="The model's predictions. An empty cell is an abstention.")
    ],
    score: Annotated[
        list[str] | None,
        Option("--score", metavar="COL", help="The model's score for the positive class, or once for each class."),
    ] = None,
    positive: options.Positive = None,
    abstained: Annotated[
        str | None, Option("--abstained", metavar="COL", help="True or 1 where the model gave no answer.")
    ] = None,
    against: Annotated[
        str | None, Option("--against", metavar="COL", help="A second model's predictions, to compare with.")
    ] = None,
    flip_rate: options.FlipRate = None,
    audit: options.Audit = None,
    estimate_from: Annotated[
        str | None,
        Option(
            "--estimate-from", metavar="WHAT", help="columns or scores.  [default: columns, if the file has others]"
        ),
    ] = None,
    ignore: options.Ignore = None,
    group: options.Group = None,
    trusted: options.Trusted = None,
    random_mistakes: options.RandomMistakes = None,
    true_labels: options.TrueLabels = None,
    weight: options.Weight = None,
    class_prior: Annotated[
        list[str] | None,
        Option("--class-prior", metavar="LABEL=SHARE", help="Measure as if this were a class's true share."),
    ] = None,
    false_positive_rate: Annotated[
        float | None,
        Option("--false-positive-rate", metavar="RATE", help="Add the recall at this rate. Needs --score."),
    ] = None,
    average: Annotated[
        str | None, Option("--average", metavar="NAME", help="binary, macro, weighted or micro.")
    ] = None,
    reject_cost: Annotated[
        float | None, Option("--reject-cost", metavar="D", min=0, help="The price of abstaining; an error costs 1.")
    ] = None,
    confidence: options.Confidence = 0.95,
    seed: options.Seed = options.SEED,
    jobs: options.Jobs = None,
    columns: options.Columns = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    report: options.Report = None,
    as_json: options.Json = False,
) -> None:
    """Measure a model, corrected for wrong test labels.

    The noise comes from --flip-rate or --audit, or is estimated from the file's other columns or its scores. Also
    writes a page: FILE's name + -evaluation.html.
    """
    with progress():
        from demur.jobs.evaluate_job import EvaluateJob
        from demur.jobs.job_options import FileOptions
        from demur.jobs.roles import Roles
        from demur.report.terminal_model import evaluation_printout

        roles = Roles(
            label=label,
            votes=votes or (),
            item=item,
            annotator=annotator,
            prediction=prediction,
            against=against,
            abstained=abstained,
            weight=weight,
            group=group,
            true_labels=true_labels,
            scores=score or (),
            ignore=ignore or (),
        )
        outcome = EvaluateJob(
            file=file,
            roles=roles,
            flip_rates=flip_rate or (),
            audit=audit,
            estimate_from=estimate_from,
            trusted=trusted or (),
            random_mistakes=random_mistakes,
            positive=positive,
            average=average,
            reject_cost=reject_cost,
            class_prior=class_prior or (),
            false_positive_rate=false_positive_rate,
            confidence=confidence,
            seed=seed,
            jobs=jobs,
            reading=FileOptions(columns=columns, encoding=encoding, sheet=sheet),
            report=report,
        ).run(Listener())
    show(evaluation_printout(outcome, as_json=as_json))
