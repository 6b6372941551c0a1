"""The noise that `train` and `evaluate` need not estimate: that of an audit, of stated rates, or of votes."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from demur._core.errors import InputError, listed
from demur.classifiers.correction import as_declared
from demur.cli.console import warn
from demur.cli.inputs.classes import numbers_by_class
from demur.cli.inputs.table import LabelledTable, in_terms_of, read_labelled
from demur.cli.options import FileOptions, FitOptions, NoiseOptions, Roles
from demur.noise.estimate import NoiseEstimate
from demur.noise.model import NoiseModel
from demur.votes.combining import combine
from demur.workspace.folder import AuditFolder

_STANDARD_ERRORS_TO_REFUTE = 3  # right rates are refused about once in a thousand tables, at the worst


def read_with_noise(
    files: Sequence[Path],
    roles: Roles,
    known: NoiseOptions,
    fit: FitOptions,
    reading: FileOptions,
    *,
    not_for_votes: Mapping[str, object] | None = None,
    needs_features: bool = True,
) -> tuple[LabelledTable, NoiseEstimate | NoiseModel | None]:
    """The table with its labels, and the noise, which is None if it has yet to be estimated."""
    unfit = {**known.not_for_votes, **(not_for_votes or {})}
    roles.check_votes(unfit)
    found = None if known.audit is None else as_declared(_audited(known.audit), known.random_mistakes)
    classes = None if found is None else found.classes.tolist()
    data = read_labelled(files, roles, reading, not_for_votes=unfit, classes=classes, needs_features=needs_features)
    if known.flip_rate:
        with in_terms_of(data.table):
            return data, _stated_noise(known.flip_rate, data.classes, data.y)
    if data.votes is None:
        return data, found
    if found is None:  # from the votes alone, since labels that the features had a say in would flatter any model
        checked = data.per_row.get("true_labels")
        with in_terms_of(data.table):
            found = combine(data.votes, true_labels=checked, confidence=fit.confidence, seed=fit.seed)
    return data.with_labels_of(found), found


def is_of_rows(noise: object, data: LabelledTable) -> bool:
    """Whether it is an estimate of this table's own rows."""
    return isinstance(noise, NoiseEstimate) and noise._came_from(
        noise.classes, pd.Index(noise.classes).get_indexer(data.y)
    )


def _audited(path: Path) -> NoiseEstimate:
    folder = AuditFolder.open(path)
    warn(folder.notices)
    return folder.review().estimate


def _stated_noise(typed: Sequence[str], classes: list[str], labels: np.ndarray) -> NoiseModel:
    """The noise of --flip-rate, with the class shares of these given labels, unless they refute it."""
    rates = numbers_by_class("--flip-rate", "RATE", typed, classes)
    if len(rates) < len(classes):
        raise InputError(f"Give one --flip-rate for each of {listed(classes)}, with 0 if it is never wrong.")
    noise = NoiseModel.from_flip_rates(rates)
    counts = pd.Series(labels).value_counts().reindex(classes, fill_value=0).to_numpy()
    shares = counts / counts.sum()
    if noise.unmix(shares).min() <= 0 and _is_within_chance(noise, shares, counts.sum()):
        return noise
    return noise.with_given_prior(shares)  # it refuses rates that leave a class no rows, and names that class


def _is_within_chance(noise: NoiseModel, shares: np.ndarray, rows: int) -> bool:
    """Whether no true class's share, as these rates unmix it, is further below 0 than sampling can explain."""
    unmixing = np.linalg.inv(noise.flip_matrix)
    true_shares = shares @ unmixing
    variance = np.maximum(shares @ unmixing**2 - true_shares**2, 0) / rows
    return bool((true_shares + _STANDARD_ERRORS_TO_REFUTE * np.sqrt(variance) > 0).all())
