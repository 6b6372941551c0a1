"""`demur evaluate`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from demur.cli import options
from demur.cli.console import log, progress


def evaluate(
    file: Annotated[Path, Argument(metavar="FILE", help="CSV, TSV (gzipped too), xlsx or Parquet.")],
    *,
    label: Annotated[str, Option("--label", metavar="COL", help="The column of given labels.")],
    prediction: Annotated[
        str, Option("--prediction", metavar="COL", help="The model's predictions. An empty cell is an abstention.")
    ],
    score: Annotated[
        list[str] | None,
        Option("--score", metavar="COL", help="The model's score for the positive class, or once for each class."),
    ] = None,
    positive: Annotated[
        str | None, Option("--positive", metavar="LABEL", help="The positive class, unless it is 1 or true.")
    ] = None,
    abstained: Annotated[
        str | None, Option("--abstained", metavar="COL", help="True or 1 where the model gave no answer.")
    ] = None,
    against: Annotated[
        str | None, Option("--against", metavar="COL", help="A second model's predictions, to compare with.")
    ] = None,
    flip_rate: Annotated[
        list[str] | None, Option("--flip-rate", metavar="LABEL=RATE", help="A known flip rate, once for each class.")
    ] = None,
    audit: Annotated[
        Path | None, Option("--audit", metavar="DIR", help="Take the noise, and any spot check, from this audit.")
    ] = None,
    estimate_from: Annotated[
        str | None,
        Option(
            "--estimate-from", metavar="WHAT", help="columns or scores.  [default: columns, if the file has others]"
        ),
    ] = None,
    ignore: options.Ignore = None,
    group: options.Group = None,
    trusted: options.Trusted = None,
    true_labels: options.TrueLabels = None,
    weight: Annotated[str | None, Option("--weight", metavar="COL", help="The relative weight of each row.")] = None,
    average: Annotated[
        str | None, Option("--average", metavar="NAME", help="binary, macro, weighted or micro.")
    ] = None,
    reject_cost: Annotated[
        float | None, Option("--reject-cost", metavar="D", min=0, help="The price of abstaining; an error costs 1.")
    ] = None,
    confidence: options.Confidence = 0.95,
    seed: options.Seed = options.SEED,
    jobs: options.Jobs = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    report: options.Report = None,
    as_json: options.Json = False,
) -> None:
    """Measure a model as if the test labels were right.

    The noise comes from --flip-rate or --audit, or is estimated from the file's other columns or its scores. Also
    writes a page: FILE's name + -evaluation.html.
    """
    with progress():
        from demur.cli.evaluate_input import Columns, JudgedFile, NoiseOptions
        from demur.cli.evaluate_output import page_of, show_evaluation
        from demur.cli.page import PageFile
        from demur.metrics.comparison import compare
        from demur.metrics.evaluation import evaluate as judge
        from demur.tables.reading import stem

        page = PageFile.choose(report, Path(f"{stem(file)}-evaluation.html"), [file])
        columns = Columns(label, prediction, against, abstained, weight, group, true_labels, score or (), ignore or ())
        wanted = NoiseOptions(flip_rate or (), audit, estimate_from, trusted or ())
        given = JudgedFile.read(file, columns, wanted, positive=positive, encoding=encoding, sheet=sheet)
        with given.in_its_terms():
            noise, origin = given.noise(confidence=confidence, seed=seed, jobs=jobs)
            log.info("Measuring")
            shared: dict[str, Any] = {
                "noise": noise,
                "pos_label": given.positive,
                "average": average,
                "sample_weight": given.weight,
                "reject_cost": reject_cost,
                "confidence": confidence,
                "random_state": seed,
            }
            judged = judge(given.y, given.predicted, scores=given.scores, abstained=given.abstained, **shared)
            compared = None
            if given.rival is not None:
                masks: dict[str, Any] = {"abstained_a": given.abstained, "abstained_b": given.rival_abstained}
                compared = compare(given.y, given.predicted, given.rival, **masks, **shared)
        page.write(lambda: page_of(given, judged, compared, noise, origin))
    show_evaluation(judged, compared, noise, origin, given.notices, as_json=as_json)
