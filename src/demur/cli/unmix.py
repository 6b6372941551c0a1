"""`demur unmix`."""

import math
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import demur
from demur._core.errors import InputError
from demur.cli import options
from demur.cli.console import log, progress, show_result
from demur.cli.options import FileOptions, FitOptions, Roles


def unmix(
    files: Annotated[list[Path], Argument(metavar="FILE", help="Two or more samples, with the same columns.")],
    *,
    out: Annotated[Path | None, Option("--out", metavar="MODEL", help="Save a classifier of the two classes.")] = None,
    ignore: Annotated[list[str] | None, options.IGNORE] = None,
    weight: options.Weight = None,
    fit: FitOptions,
    reading: FileOptions,
    as_json: options.Json = False,
) -> None:
    """Estimate each file's share of two classes, where no file is pure.

    With three files or more, it also tests that two classes explain them all.
    """
    with progress():
        from demur.classifiers.shares.unmixing import MOST_SAMPLES
        from demur.classifiers.table_model import TableModel
        from demur.cli.inputs.table import features_of, in_terms_of, no_features, read_files, tell_columns, uses_of
        from demur.cli.outputs import MODEL, intervals_json, save_model, saved_note

        if len(files) < 2:
            raise InputError("Name two files or more, each a different mixture of the same two classes.")
        if len(files) > MOST_SAMPLES:
            raise InputError(f"{len(files):,} files are past the limit of {MOST_SAMPLES}. Merge those that are alike.")
        if out is not None:
            MODEL.check(out, files)
        roles = Roles(ignore=ignore or [], weight=weight)
        table = read_files(files, roles, reading)
        uses = uses_of(table, roles)
        tell_columns(table, uses, {})
        X = table.frame[features_of(table, uses)]
        if X.columns.empty:
            raise no_features(table)
        weights = None if weight is None else table.numbers(weight)
        sizes = table.file_rows
        parts = {
            name: slice(end - sizes[name], end) for name, end in zip(sizes, accumulate(sizes.values()), strict=True)
        }

        log.info("Unmixing %s files", len(parts))
        with in_terms_of(table):
            mixed = demur.unmix_samples(
                {name: X.iloc[part] for name, part in parts.items()},
                sample_weights=None if weights is None else {name: weights[part] for name, part in parts.items()},
                **fit.arguments,
            )
        if out is not None:
            save_model(TableModel.of(mixed.model), table, out)
    summary = replace(mixed._summary(), headline="Each file's share of two classes.")
    advice = "Add --out MODEL to save a classifier of the two." if out is None else saved_note(out)
    content = {
        "confidence": mixed.confidence,
        "intervals_about": "rows",
        "rests_on": " ".join(summary.notes),
        "samples": {
            name: {"rows": sizes[name], "shares": intervals_json(range(2), shares, ends)}
            for name, shares, ends in zip(sizes, mixed.shares, mixed.shares_interval, strict=True)
        },
        "p_value": None if math.isnan(mixed.p_value) else mixed.p_value,
        "out": None if out is None else str(out),
    }
    show_result([replace(summary, notes=[*summary.notes, advice])], content, as_json=as_json)
