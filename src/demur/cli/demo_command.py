"""`demur demo`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from demur.cli import options
from demur.cli.audit_command import CHECK_ROWS
from demur.cli.console import log, progress, say, show_command, show_notices, show_table

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from demur.noise.estimate import NoiseEstimate

_FLIP_RATES = {"even": 0.1, "odd": 0.3}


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
        from demur.audit.entry_points import estimate_noise
        from demur.cli.audit_output import files_written, show_next_step, show_result
        from demur.report.of_audit import folder_page
        from demur.store.audit_folder import check_free, write_folder
        from demur.store.audit_state import Audit, Source

        check_free(out)
        table, true = _flipped_digits(seed)
        given, pixels = table["label"].to_numpy(object), table.drop(columns=["label", "digit"])
        found = estimate_noise(pixels, given, random_state=seed, n_jobs=jobs)
        log.info("Writing %s", out)
        uses = {"label": "label", "digit": "ignored"} | dict.fromkeys(pixels.columns, "number")
        source = Source.of({"digits": len(table)}, "label", uses, ())
        result = Audit(found, found.plan_check(CHECK_ROWS, random_state=seed), source)
        set_aside = write_folder(out, result, [table], folder_page)
    show_notices([*set_aside, *result.warnings])
    say(
        f"{len(table):,} handwritten digits were labelled even or odd. Then each even digit's label was flipped with a "
        f"chance of {_FLIP_RATES['even']:.0%}, and each odd one's with {_FLIP_RATES['odd']:.0%}. demur saw only the "
        "pixels and the flipped labels."
    )
    show_result(result)
    say()
    _show_truth(found, given, true)
    say()
    say(files_written(result, out))
    say()
    say("You can try a spot check here, since the digit column tells the truth.")
    show_next_step(result, out)
    say()
    say("For a table of your own:")
    show_command("demur audit FILE --label COL")


def _flipped_digits(seed: int) -> tuple["pd.DataFrame", "np.ndarray"]:
    """The table with its given labels, and the true ones."""
    import numpy as np
    from sklearn.datasets import load_digits

    pixels, digits = load_digits(return_X_y=True, as_frame=True)
    names, rates, odd = np.array(list(_FLIP_RATES), object), np.array(list(_FLIP_RATES.values())), digits.to_numpy() % 2
    flipped = np.random.default_rng(seed).random(len(odd)) < rates[odd]
    table = pixels.astype(int)
    table.insert(0, "digit", digits)
    table.insert(0, "label", names[odd ^ flipped])
    return table, names[odd]


def _show_truth(found: "NoiseEstimate", given: "np.ndarray", true: "np.ndarray") -> None:
    import pandas as pd

    from demur._core.text import percent, span

    wrong = given != true
    figures = {
        f"flip rate of {name}": (wrong[true == name].mean(), found.flip_rates[k], found.flip_rates_interval[k])
        for k, name in enumerate(found.classes)
    } | {"wrong share": (wrong.mean(), found.wrong_share, found.wrong_share_interval)}
    rows = [(percent(truth), percent(value), span(interval)) for truth, value, interval in figures.values()]
    say("The truth, which demur was not told:", style="bold")
    say()
    show_table(pd.DataFrame(rows, list(figures), ["truth", "estimate", "95% interval"]))
    say()
    caught = int((wrong & found.flagged).sum())
    say(
        f"demur flagged {caught:,} of the {wrong.sum():,} wrong labels, and {found.flagged.sum() - caught:,} of the "
        f"{(~wrong).sum():,} right ones."
    )
