"""`demur demo`."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import demur
from demur._core.text import percent, span
from demur.cli import options
from demur.cli.console import BLANK, Command, Paragraph, Piece, TextTable, log, progress, show

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

_FLIP_RATES = {"even": 0.1, "odd": 0.3}
_ROUNDS = 4
_LOOKS_PER_ROUND = 50
_LOOKS = _ROUNDS * _LOOKS_PER_ROUND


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
        from demur.audit.row_store import RowsInMemory
        from demur.cli.inputs.table import IGNORED
        from demur.cli.standing import show_figures, show_next_steps
        from demur.report.pages.audit import folder_page
        from demur.workspace.creation import check_free, create_audit
        from demur.workspace.state import Source

        check_free(out)
        table, true = _flipped_digits(seed)
        given = table["label"].to_numpy(object)
        pixels = table.drop(columns=["label", "digit"])
        found = demur.estimate_noise(pixels, given, random_mistakes=True, random_state=seed, n_jobs=jobs)
        uses = {"label": "label", "digit": IGNORED} | dict.fromkeys(pixels.columns, "number")
        source = Source.of({"digits": len(table)}, "label", uses, ())
        store = RowsInMemory([table])
        written = create_audit(
            out,
            found,
            source,
            store,
            page=folder_page,
            check=options.CHECK_ROWS,
            checkers_right=True,
            seed=seed,
            X=pixels,
        )

        log.info("Reviewing")  # apart from the folder, which stays as it is for the user to try
        review = demur.Review(pixels, given, scores=found.scores, budget=_LOOKS, checkers_right=True, random_state=seed)
        for _ in range(_ROUNDS):
            rows = review.ask(_LOOKS_PER_ROUND)
            review.answer(rows, true[rows])
    opening = Paragraph(
        f"{len(table):,} handwritten digits were labelled even or odd. Then each even digit's label was flipped with a "
        f"chance of {_FLIP_RATES['even']:.0%}, and each odd one's with {_FLIP_RATES['odd']:.0%}. demur saw only the "
        "pixels and the flipped labels."
    )
    show([opening, BLANK])
    show_figures(written)
    show([BLANK, *_truth(found, given, true), BLANK])
    show([Paragraph("You can try it yourself on this folder, since the digit column tells the truth.")])
    show_next_steps(written)
    show([BLANK, Paragraph("For a table of your own:"), Command("demur audit FILE --label COL"), BLANK])
    show(_what_a_review_achieves(review, given, true))


def _flipped_digits(seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """The table with its given labels, and the true ones."""
    import numpy as np
    from sklearn.datasets import load_digits

    pixels, digits = load_digits(return_X_y=True, as_frame=True)
    names = np.array(list(_FLIP_RATES), object)
    rates = np.array(list(_FLIP_RATES.values()))
    is_odd = digits.to_numpy() % 2
    flipped = np.random.default_rng(seed).random(len(is_odd)) < rates[is_odd]
    table = pixels.astype(int)
    table.insert(0, "digit", digits)
    table.insert(0, "label", names[is_odd ^ flipped])
    return table, names[is_odd]


def _truth(found: demur.NoiseEstimate, given: np.ndarray, true: np.ndarray) -> Iterator[Piece]:
    wrong = given != true
    rows = [
        [f"flip rate of {name}", percent(wrong[true == name].mean()), percent(rate), span(interval)]
        for name, rate, interval in zip(found.classes, found.flip_rates, found.flip_rates_interval, strict=True)
    ]
    rows.append(["wrong share", percent(wrong.mean()), percent(found.wrong_share), span(found.wrong_share_interval)])
    yield from (Paragraph("The truth, which demur was not told:", bold=True), BLANK)
    yield from (TextTable(["", "truth", "estimate", "95% interval"], rows), BLANK)
    yield Paragraph(
        f"demur flagged {found.flagged[wrong].sum():,} of the {wrong.sum():,} wrong labels, and "
        f"{found.flagged[~wrong].sum():,} of the {(~wrong).sum():,} right ones."
    )


def _what_a_review_achieves(review: demur.Review, given: np.ndarray, true: np.ndarray) -> Iterator[Piece]:
    stages = {
        "as given": given != true,
        "with the checked rows corrected": (given != true) & (review.source != "checked"),
        "with what the model learned from them": review.labels != true,
    }
    rows = [[name, f"{wrong.sum():,}", percent(wrong.mean())] for name, wrong in stages.items()]
    yield Paragraph(f"What a review achieves, with {_LOOKS:,} looks answered from the digit column:", bold=True)
    yield from (BLANK, TextTable(["labels", "wrong", "share"], rows), BLANK)
    yield Paragraph(f"demur put what is left at {percent(review.remaining)} ({span(review.remaining_interval)}).")
