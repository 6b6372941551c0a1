"""Estimate the shares of two classes in several files, and save a classifier of them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from demur._core.errors import InputError
from demur.classifiers.shares.unmixing import unmix_samples
from demur.classifiers.table_model import TableModel
from demur.jobs.job_options import FileOptions, Listener
from demur.jobs.labelled_table import in_terms_of, read_files, told_features
from demur.jobs.output_files import check_output
from demur.jobs.roles import Roles
from demur.persist.archive import save
from demur.report.outcomes import UnmixingOutcome

_log = logging.getLogger("demur")


@dataclass(frozen=True, kw_only=True)
class UnmixJob:
    """Each of `files` is a sample."""

    files: Sequence[Path]
    out: Path | None
    roles: Roles
    confidence: float
    seed: int
    jobs: int | None = None
    reading: FileOptions = field(default_factory=FileOptions)

    def run(self, listener: Listener) -> UnmixingOutcome:
        if len(self.files) < 2:
            raise InputError("Name two files or more, each a different mixture of the same two classes.")
        if self.out is not None:
            check_output(self.out, self.files)
        table = read_files(self.files, self.roles, self.reading)
        _, features = told_features(table, self.roles, {}, listener)
        if not features:
            raise InputError(f"{table.name} has no column left as a feature. Ignore fewer.")

        ends = np.cumsum(list(table.file_rows.values()))
        parts = {name: slice(end - rows, end) for (name, rows), end in zip(table.file_rows.items(), ends, strict=True)}
        frame = table.table.frame[list(features)]
        weight = None if self.roles.weight is None else table.table.numbers(self.roles.weight)
        _log.info("Unmixing %s files", len(parts))
        with in_terms_of(table):
            mixed = unmix_samples(
                {name: frame.iloc[part] for name, part in parts.items()},
                sample_weights=None if weight is None else {name: weight[part] for name, part in parts.items()},
                confidence=self.confidence,
                random_state=self.seed,
                n_jobs=self.jobs,
            )
        if self.out is not None:
            model = TableModel.of(mixed.model)
            save(replace(model, units=table.units(model.kinds)), self.out)
        return UnmixingOutcome(mixed=mixed, file_rows=table.file_rows, out=self.out, warnings=mixed.warnings)
