"""The forms that `class_prior=` takes."""

from typing import Any

import numpy as np

from demur._core.errors import Argument, InputError
from demur._core.validation import shares_by_class
from demur.classifiers.held_out import HeldOut

ESTIMATE = "estimate"
UNLABELLED = "unlabelled"
_HALF_A_ROW = 0.5


def is_word(class_prior: Any, word: str) -> bool:
    return isinstance(class_prior, str) and class_prior == word


def check_class_prior(class_prior: Any, classes: np.ndarray, trusted: np.ndarray) -> None:
    """Refuse a bad one before any training."""
    if not isinstance(class_prior, str):
        stated_shares(class_prior, classes)
    elif class_prior not in (ESTIMATE, UNLABELLED):
        raise InputError(f"class_prior must be shares, {ESTIMATE!r} or {UNLABELLED!r}, not {class_prior!r}.")
    elif class_prior == UNLABELLED and not trusted.any():
        raise InputError(
            Argument("class_prior"),
            f" {UNLABELLED!r} is for data with a trusted label. Name that label with ",
            Argument("trusted_labels"),
            ".",
        )


def stated_shares(class_prior: Any, classes: np.ndarray) -> np.ndarray | None:
    """In the order of the classes."""
    return None if class_prior is None else shares_by_class("class_prior", class_prior, classes)


def shares_in_use(class_prior: Any, held_out: HeldOut, trusted: np.ndarray) -> np.ndarray | None:
    """None stands for the training shares, which "estimate" also has until it is given a sample."""
    check_class_prior(class_prior, held_out.classes, trusted)
    if is_word(class_prior, ESTIMATE):
        return None
    if not is_word(class_prior, UNLABELLED):
        return stated_shares(class_prior, held_out.classes)
    unlabelled = ~trusted[held_out.rows.given]
    weight = held_out.rows.weight[unlabelled]
    sizes = np.maximum(weight @ held_out.posterior_given_label[unlabelled], _HALF_A_ROW * weight.mean())
    return sizes / sizes.sum()
