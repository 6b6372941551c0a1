"""What is believed of each row's true class, from the answers and a model of the other rows."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from demur._core.labels import MISSING
from demur._core.rows import Block

# A label is replaced where another class's probability leads its own by more than some amount. These are the extremes.
NEVER = 1.0
ALWAYS = -1.0


class TrueClassModel(Protocol):
    def posterior_given_label(self, block: Block) -> np.ndarray:
        """(rows, classes + 1) P(true class), where the last outcome is none of the classes."""


@dataclass(frozen=True, eq=False)
class RowPosteriors:
    """A model that needs more than a block holds, such as the features, and so is kept as its result for each row."""

    probabilities: np.ndarray  # (rows, classes + 1), by position

    def posterior_given_label(self, block: Block) -> np.ndarray:
        return self.probabilities[block.position]


@dataclass(frozen=True, eq=False, kw_only=True)
class Beliefs:
    """Its methods take any block of the table."""

    positions: np.ndarray  # of the rows that have an answer, of their own or of a copy's, sorted
    answers: np.ndarray  # what each row's answers come to: an outcome, or UNSURE
    posteriors: np.ndarray  # (rows, classes + 1) P(true class) for each of those that is decided
    is_overruled: np.ndarray  # whether that outcome is the given label, which no answer named
    model: TrueClassModel
    lead: float  # by which another class must beat the given label to replace it
    trusted: np.ndarray  # for each label, whether it is never wrong

    def answers_of(self, block: Block) -> np.ndarray:
        """Each row's answer, or MISSING."""
        is_answered, index = find_positions(self.positions, block)
        answers = np.full(len(block), MISSING)
        answers[is_answered] = self.answers[index]
        return answers

    def posterior(self, block: Block) -> np.ndarray:
        """(rows, classes + 1) P(true class), given any answers. It is certain for a trusted label."""
        posterior = self.model.posterior_given_label(block)
        is_answered, index = find_positions(self.positions, block)
        is_decided = self.answers[index] >= 0
        posterior[np.flatnonzero(is_answered)[is_decided]] = self.posteriors[index[is_decided]]
        is_trusted = ~is_open(block, self.trusted)
        posterior[is_trusted] = block.given[is_trusted, None] == np.arange(posterior.shape[1])
        return posterior

    def outcomes(self, block: Block) -> np.ndarray:
        """The code of each row's best label, or the number of classes for one that was answered as none of them."""
        answers = self.answers_of(block)
        by_model = relabelled(block, self.model.posterior_given_label(block), self.lead)
        return np.where(is_open(block, self.trusted), np.where(answers >= 0, answers, by_model), block.given)

    def labels(self, block: Block) -> np.ndarray:
        """The same, but a row of none of the classes keeps its label, or without one gets the likeliest."""
        labels = self.outcomes(block)
        of_no_class = labels == len(self.trusted)
        rows = block[of_no_class]
        labels[of_no_class] = relabelled(rows, self.model.posterior_given_label(rows), NEVER)
        return labels

    def source(self, block: Block) -> np.ndarray:
        """Where each of `labels` is from: "given", "checked" or "model"."""
        answers = self.answers_of(block)
        unchecked = np.where(self.labels(block) == block.given, "given", "model")
        is_overruled = np.isin(block.position, self.positions[self.is_overruled])
        return np.where((answers >= 0) & (answers < len(self.trusted)) & ~is_overruled, "checked", unchecked)


def relabelled(rows: Block, posterior: np.ndarray, lead: float) -> np.ndarray:
    """The likeliest other class where it leads the given label by more than `lead`, or there is no label."""
    classes = rows.scores.shape[1]
    rivals = np.where(rows.given[:, None] == np.arange(classes), -1, posterior[:, :classes])
    of_given = posterior[np.arange(len(rows)), rows.given]
    is_changed = (rivals.max(axis=1) - of_given > lead) | (rows.given < 0)
    return np.where(is_changed, rivals.argmax(axis=1), rows.given)


def is_open(block: Block, trusted: np.ndarray) -> np.ndarray:
    """Whether each row's label could be wrong, or is missing."""
    return (block.given < 0) | ~trusted[block.given]


def find_positions(positions: np.ndarray, block: Block) -> tuple[np.ndarray, np.ndarray]:
    """Which of the block's rows are at these sorted positions, and where each of those is among them."""
    index = np.searchsorted(positions, block.position)
    is_found = index < len(positions)
    is_found[is_found] = positions[index[is_found]] == block.position[is_found]
    return is_found, index[is_found]
