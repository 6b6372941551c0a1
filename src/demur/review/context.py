"""What else tells of a row's true class: the grades' order, its segment and group, the judge's confidence, its votes.

These are further covariates of the conditional logit. Each effect starts at 0, and counts as far as the answers show.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from demur._core.rows import Block
from demur._core.votes import VoteTable
from demur.noise.skill import normalised
from demur.review.brief import Brief
from demur.votes.gold import ballots, vote_covariates

_SCALE = 2.0  # the prior standard deviation, in logits, of the effect of a covariate that spans about 1


@dataclass(frozen=True, eq=False, kw_only=True)
class Context:
    """For a table in memory."""

    brief: Brief
    places: np.ndarray | None  # as `Brief.places` gives them
    peers: list[tuple[np.ndarray, np.ndarray]]  # each row's segment or group, and the count of each label in those
    votes: sparse.csr_array | None  # as `ballots` gives them

    @classmethod
    def of(cls, brief: Brief, rows: Block, classes: np.ndarray, votes: VoteTable | None) -> Self | None:
        """None if there is nothing to tell the model."""
        places = brief.places(classes)
        parts = [] if brief.segments is None else [brief.segments.columns]
        if brief.is_paired and brief.groups is not None:
            parts.append(brief.groups)
        if places is None and not parts and brief.stated_confidence is None and votes is None:
            return None
        labelled = rows.given >= 0
        ones = np.ones(labelled.sum())
        counts = [
            sparse.coo_array((ones, (codes[labelled], rows.given[labelled])), (codes.max() + 1, len(classes))).toarray()
            for codes in parts
        ]
        peers = list(zip(parts, counts, strict=True))
        return cls(brief=brief, places=places, peers=peers, votes=None if votes is None else ballots(votes))

    def covariates(self, block: Block) -> np.ndarray:
        """(rows, classes + 1, covariates), with 0 for none of the classes."""
        is_given = (block.given[:, None] == np.arange(block.scores.shape[1])).astype(float)
        of_peers = [normalised(counts[codes[block.position]] - is_given, floor=0) for codes, counts in self.peers]
        columns = list(of_peers)
        if (places := self.places) is not None:
            level = np.broadcast_to(places, is_given.shape)
            distance = is_given @ np.abs(places[:, None] - places)
            columns += [level, level**2 / 2, distance, distance**2 / 2]
            columns += [level * (shares @ places)[:, None] for shares in (block.scores, *of_peers)]
        if self.brief.stated_confidence is not None:
            columns.append(is_given * self.brief.stated_confidence[block.position, None])
        if self.votes is not None:
            columns.append(vote_covariates(self.votes[block.position], is_given.shape[1]) / _SCALE)
        return np.pad(_SCALE * np.dstack(columns), [(0, 0), (0, 1), (0, 0)])
