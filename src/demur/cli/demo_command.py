"""`demur demo`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from demur.cli import options
from demur.cli.console import progress, show


def demo(
    *,
    out: Annotated[Path, Option("--out", metavar="DIR", help="The folder for the results.")] = Path("demur-demo"),
    seed: options.Seed = options.SEED,
    jobs: options.Jobs = None,
) -> None:
    """Flip labels in real data, and see whether demur finds out.

    Audits scikit-learn's handwritten digits, and shows the truth beside the estimates.
    """
    with progress():
        from demur.jobs.demo_job import DemoJob
        from demur.report.terminal_audit import demo_printout

        outcome = DemoJob(out=out, check=options.CHECK_ROWS, seed=seed, jobs=jobs).run()
    show(demo_printout(outcome))
