"""`demur train`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from demur.cli import options
from demur.cli.console import log, progress


def train(
    files: options.Files,
    *,
    label: options.Label = None,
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
    positive: Annotated[
        str | None, Option("--positive", metavar="LABEL", help="The positive class, unless it is 1 or true.")
    ] = None,
    abstain_budget: Annotated[
        float | None, Option("--abstain-budget", metavar="SHARE", help="Abstain on at most this share of cases.")
    ] = None,
    max_error: Annotated[
        float | None, Option("--max-error", metavar="RATE", help="Abstain to keep the true error under this cap.")
    ] = None,
    flip_rate: Annotated[
        list[str] | None, Option("--flip-rate", metavar="LABEL=RATE", help="A known flip rate, once for each class.")
    ] = None,
    audit: Annotated[
        Path | None, Option("--audit", metavar="DIR", help="Take the noise, and any spot check, from this audit.")
    ] = None,
    trust_labels: Annotated[bool, Option("--trust-labels", help="Take every label as right.")] = False,
    class_prior: Annotated[
        list[str] | None,
        Option("--class-prior", metavar="LABEL=SHARE", help="A class's true share where the model will be used."),
    ] = None,
    trusted: options.Trusted = None,
    true_labels: options.TrueLabels = None,
    group: options.Group = None,
    ignore: options.Ignore = None,
    confidence: options.Confidence = 0.95,
    seed: options.Seed = options.SEED,
    jobs: options.Jobs = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    report: options.Report = None,
    as_json: options.Json = False,
) -> None:
    """Train a classifier that corrects for wrong labels, and may abstain.

    Prints the true error and abstention rate to expect. The noise is estimated, unless an option supplies it. Also
    writes a page beside the model: its name + -report.html.
    """
    with progress():
        from demur.cli.audit_input import AuditInput, Roles
        from demur.cli.page import PageFile
        from demur.cli.train_options import NoiseChoice, RuleChoice, check_choices
        from demur.cli.train_output import page_of, show_training
        from demur.cli.training import Trainer
        from demur.jobs.predict_job import check_output
        from demur.store.archive import save

        rule = RuleChoice(
            reject_cost, error_cost, minmax, max_false_positives, abstain_budget, max_error, positive, class_prior
        )
        noise = NoiseChoice(flip_rate, audit, trust_labels, trusted, true_labels)
        check_choices(model, rule, noise)
        check_output(out, [*files, *(audit.glob("*.demur") if audit else ())])
        page = PageFile.choose(report, out.with_name(f"{out.stem}-report.html"), [*files, out])
        roles = Roles(label, ignore or (), group, true_labels=true_labels)
        given = AuditInput.read(files, roles, trusted=trusted or (), encoding=encoding, sheet=sheet)
        trained = Trainer(given, model, rule, noise, confidence, seed, jobs).train()
        log.info("Writing %s", out)
        save(trained.to_save(), out)
        page.write(lambda: page_of(trained, given))
    show_training(trained, out, as_json=as_json)
