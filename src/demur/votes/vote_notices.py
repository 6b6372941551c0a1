"""Warnings about what the votes cannot support."""

from collections.abc import Iterator

import numpy as np

from demur._core.errors import Notice, listed
from demur._core.vote_table import VoteTable
from demur.audit.labelled import class_notices
from demur.votes.vote_model import VoteFit, VoteModel

SETTLED_BY_A_CHECK = ("few_votes", "votes_disagree")

_LEAST_SHARE_WITH_COMPANY = 0.5  # of the items, which have a second vote that is no copy of the first
_LEAST_KAPPA = 0.1


def vote_notices(model: VoteModel, fit: VoteFit) -> Iterator[Notice]:
    table = model.table
    yield from class_notices(table.classes)
    has_votes = table.by_item(table.weight) > 0
    if not has_votes.all():
        source = "the features alone" if fit.used_features else "the class shares alone, so it is a guess"
        yield Notice("missing_labels", f"Items without a vote: {(~has_votes).sum():,}. Their label is from {source}.")

    compared = np.unique(table.item[model.has_company])
    if len(compared) < _LEAST_SHARE_WITH_COMPANY * has_votes.sum():
        yield Notice(
            "few_votes",
            f"Only {len(compared):,} of {has_votes.sum():,} items have two independent votes, and nothing contradicts "
            "a lone one. The probabilities and accuracies may be far too high. Add votes, or check a sample by hand.",
        )
    if len(compared) and _fleiss_kappa(table, compared) < _LEAST_KAPPA:
        yield Notice(
            "votes_disagree",
            "The annotators agree with each other little more often than chance would have it, so the combined labels "
            "may mean little. See that they all use the same classes, and check a sample by hand.",
        )
    if model.copying.is_linked.any():
        yield Notice(
            "shared_votes",
            f"The annotators {listed(table.annotators[model.copying.is_linked])} agree with one another far more than "
            "their skill explains, as copies do. What they have in common counts as one vote.",
        )
    never_wins = np.bincount(fit.posterior[has_votes].argmax(axis=1), minlength=len(table.classes)) == 0
    if never_wins.any():
        yield Notice(
            "class_never_wins",
            f"The class {listed(table.classes[never_wins])} has votes, but is no item's label. If it is a misspelling, "
            "correct it. If it means no vote, empty it.",
        )


def _fleiss_kappa(table: VoteTable, items: np.ndarray) -> float:
    """Fleiss's (1971) agreement beyond chance, over items that each have two votes or more."""
    tally = table.tally(table.weight)[items]
    votes = tally.sum(axis=1)
    agreement = np.mean(((tally**2).sum(axis=1) - table.by_item(table.weight**2)[items]) / (votes * (votes - 1)))
    chance = np.sum((tally.sum(axis=0) / votes.sum()) ** 2)
    return float((agreement - chance) / (1 - chance)) if chance < 1 else 1.0
