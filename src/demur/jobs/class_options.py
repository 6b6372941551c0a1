"""Options that name classes, as a person types them."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from demur._core.cells.spellings import fold, match_label
from demur._core.errors import InputError, listed
from demur._core.validation import shares_by_class
from demur.classifiers.input_checks import ESTIMATE, UNLABELLED
from demur.noise.model import NoiseModel

_PRIOR_WORDS = {ESTIMATE: ESTIMATE, UNLABELLED: UNLABELLED, "unlabeled": UNLABELLED}
_NEGATIVE_THEN_POSITIVE = (["0", "1"], ["-1", "1"], ["false", "true"])
_STANDARD_ERRORS_TO_REFUTE = 3  # right rates are refused about once in a thousand tables, at the worst


def trusted_classes(typed: Sequence[str], classes: list[str]) -> list[str]:
    return [match_label(name, classes, source="--trusted") for name in typed]


def positive_class(typed: str | None, classes: list[str]) -> str | None:
    """The class that was named, or the one that goes without saying, if any."""
    if typed is not None:
        return match_label(typed, classes, source="--positive")
    ordered = sorted(classes, key=fold)
    return ordered[1] if list(map(fold, ordered)) in _NEGATIVE_THEN_POSITIVE else None


def numbers_by_class(option: str, word: str, typed: Sequence[str], classes: list[str]) -> dict[str, float]:
    """From the repeats of an option that takes LABEL=NUMBER. `word` is what its help calls the number."""
    numbers = {}
    for text in typed:
        name, _, digits = text.rpartition("=")
        number = pd.to_numeric(digits.strip(), errors="coerce")
        if not name or not 0 <= number < math.inf:
            raise InputError(f"{option} takes LABEL={word} with a number from 0 up, not {text!r}.")
        label = match_label(name, classes, source=f"The label of {option}")
        if label in numbers:
            raise InputError(f"{option} names {label!r} twice. Give it once.")
        numbers[label] = float(number)
    return numbers


def stated_prior(typed: Sequence[str], classes: list[str]) -> dict[str, float] | None:
    """The shares of --class-prior, in the order of the classes. One may go unnamed, and takes the rest."""
    shares = numbers_by_class("--class-prior", "SHARE", typed, classes)
    if not shares:
        return None
    if len(shares) == len(classes) - 1:
        shares = dict.fromkeys(classes, 1 - sum(shares.values())) | shares
    return dict(zip(classes, shares_by_class("--class-prior", shares, np.array(classes)).tolist(), strict=True))


def prior_of_model(typed: Sequence[str], classes: list[str]) -> dict[str, float] | str | None:
    """The same for a model, which also takes a word."""
    word = _PRIOR_WORDS.get(fold(typed[0])) if len(typed) == 1 else None
    return word or stated_prior(typed, classes)


def stated_noise(typed: Sequence[str], classes: list[str], labels: np.ndarray) -> NoiseModel:
    """The noise of --flip-rate, unless these given labels refute it."""
    rates = numbers_by_class("--flip-rate", "RATE", typed, classes)
    if len(rates) < len(classes):
        raise InputError(f"Give one --flip-rate for each of {listed(classes)}, with 0 if it is never wrong.")
    noise = NoiseModel.from_flip_rates(rates)
    counts = pd.Series(labels).value_counts().reindex(classes, fill_value=0).to_numpy()
    shares = counts / counts.sum()
    if not _is_within_chance(noise, shares, counts.sum()):
        noise.with_given_prior(shares)  # refuses them, and names the class that would have no rows
    return noise


def _is_within_chance(noise: NoiseModel, shares: np.ndarray, rows: int) -> bool:
    """Whether no true class's share, as these rates unmix it, is further below 0 than sampling can explain."""
    unmixing = np.linalg.inv(noise.flip_matrix)
    true_shares = shares @ unmixing
    variance = np.maximum(shares @ unmixing**2 - true_shares**2, 0) / rows
    return bool((true_shares + _STANDARD_ERRORS_TO_REFUTE * np.sqrt(variance) > 0).all())
