"""The combined votes that users hold."""

from dataclasses import replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from demur._core.errors import InputError, Notice
from demur._core.row_keys import GONE, RowKeys, index_hashes, paired
from demur._core.rows import as_seed
from demur._core.summary import Summarised, Summary
from demur._core.validation import by_index
from demur._core.votes import as_votes
from demur.audit.estimate import announced
from demur.noise.annotators import Panel, annotator_table, as_text, most_harmful_first, vote_values
from demur.noise.estimate import NoiseEstimate
from demur.noise.wording import footing, headline
from demur.pretrained.identity import Choice, Embed
from demur.scoring.table_reading import embedded
from demur.votes.combining import by_item, combine

_MOST_ANNOTATORS_SHOWN = 10


@by_index("votes", "X")
def combine_votes(
    votes: Any,
    X: Any = None,
    *,
    gold: Any = None,
    classes: Any = None,
    embed: Embed = None,
    confidence: float = 0.95,
    random_state: Any = None,
    n_jobs: int | None = None,
) -> "CombinedVotes":
    """Make one label for each item from several annotators' votes, and measure each annotator.

    Parameters
    ----------
    votes : data frame, array-like of shape (items, annotators) or Votes
        A row for each item and a column for each annotator, with a gap where there is no vote. `Votes` takes other
        forms: a line for each vote, a list in each cell, each annotator's series, and tallies.
    X : array-like, sparse matrix or data frame of shape (items, columns), optional
        The items' features, as for `estimate_noise`. A model that did not see an item's votes then has a say in it.
    gold : array-like of shape (items,), series or dict, optional
        The true class where it is known, as of gold questions, and a gap elsewhere. A series or a dict needs only those
        items. They show each annotator's skill, and so undo a habit that most annotators share.
    classes : list, optional
        The classes. Any other value is then no vote.
    embed : bool, str, path or list of those, optional
        A pretrained model for the texts and pictures in X, as for `estimate_noise`.
    confidence : float, default=0.95
        The level of all intervals.
    random_state : int, Generator or RandomState, optional
        The same seed gives the same result. Without features, the labels and probabilities do not depend on it.
    n_jobs : int, optional
        The number of threads that learn from the features. By default one for each core.

    Returns
    -------
    CombinedVotes
        The labels with their probabilities, and the table of annotators.

    Warns
    -----
    DemurWarning
        For each of the result's `warnings`.

    See Also
    --------
    Review : Takes the same votes, and has a person correct the combined labels.

    Notes
    -----
    A mistake that most annotators share looks like a right label, so the truth may be far worse than the votes show.
    Only gold items and checked answers can tell.

    References
    ----------
    Dawid, A. P. and Skene, A. M. (1979). Maximum likelihood estimation of observer error-rates using the EM algorithm.
    Journal of the Royal Statistical Society C, 28(1).

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> import demur
    >>> rng = np.random.default_rng(0)
    >>> true = rng.random(2000) < 0.3
    >>> accuracy = {"vendor": 0.9, "prompt_a": 0.8, "prompt_b": 0.8, "coin": 0.5}
    >>> votes = pd.DataFrame({name: true ^ (rng.random(2000) > share) for name, share in accuracy.items()})
    >>> combined = demur.combine_votes(votes)
    >>> combined.annotators["accuracy"].round(1).tolist()
    [0.9, 0.8, 0.8, 0.5]
    """
    if X is None and Choice.of(embed):
        raise InputError("embed needs the texts or the pictures. Pass them as X.")
    votes = as_votes(votes, classes)
    features = embedded(by_item(votes.items, "X", X), embed, n_jobs)
    found = combine(votes, features, gold=gold, confidence=confidence, seed=as_seed(random_state), n_jobs=n_jobs)
    announced(found)
    return CombinedVotes(found, votes.items)


class CombinedVotes(Summarised):
    """One label for each item, and what the votes show of each annotator.

    `combine_votes` returns one; it is not built directly. Pass it as `noise=`, with the votes or its labels as `y`, to
    train or evaluate with the mistakes that are left.

    Attributes
    ----------
    classes : ndarray of shape (n_classes,)
        The classes, sorted.
    labels : ndarray of shape (items,)
        Each item's likeliest class.
    probabilities : ndarray of shape (items, n_classes)
        P(true class) for each item.
    annotators : pandas.DataFrame
        Indexed by annotator: `votes`, `accuracy`, `low`, `high`, `basis`, `checked` and `verdict`.
    flip_matrices : ndarray of shape (annotators, n_classes, n_classes)
        `[a, i, j]` = P(annotator a votes j | true i), in the order of `annotators`.
    estimate : NoiseEstimate
        How wrong the combined labels are. Its `plan_check` draws items for a person to check.
    warnings : list of Notice
        What to know before acting on the result.

    Examples
    --------
    >>> import demur
    >>> votes = [["cat", "cat", "dog"], ["dog", "dog", "dog"], ["cat", "cat", None], ["dog", "cat", None]]
    >>> combined = demur.combine_votes(votes)
    >>> combined.labels[:3].tolist(), combined.next_votes(1).tolist()
    (['cat', 'dog', 'cat'], [3])
    """

    def __init__(self, findings: NoiseEstimate, items: pd.Index | None = None) -> None:
        self._findings = findings
        self._items = items  # of which only hashes are saved

    @property
    def classes(self) -> np.ndarray:
        """The classes, sorted."""
        return self._findings.classes

    @property
    def labels(self) -> np.ndarray:
        """Each item's likeliest class."""
        return self.classes[self.probabilities.argmax(axis=1)]

    @property
    def probabilities(self) -> np.ndarray:
        """P(true class) for each item."""
        return self._findings.scores

    @cached_property
    def annotators(self) -> pd.DataFrame:
        """For each annotator: the votes, the share that are right with its interval, and any verdict."""
        return annotator_table(self._findings)

    @property
    def flip_matrices(self) -> np.ndarray:
        """`[a, i, j]` = P(annotator a votes j | true i). One with few votes has nearly everyone's."""
        return self._panel.flip_matrices

    @property
    def estimate(self) -> NoiseEstimate:
        """How wrong the combined labels are."""
        return self._findings

    @property
    def warnings(self) -> list[Notice]:
        """What to know before acting on the result."""
        return self._findings.warnings

    def next_votes(self, size: int = 100) -> np.ndarray:
        """Find the items that most need another vote.

        Parameters
        ----------
        size : int, default=100
            The number of items.

        Returns
        -------
        ndarray of int
            Their positions, the neediest first.
        """
        if isinstance(size, bool) or not isinstance(size, Integral) or size < 1:
            raise InputError(f"size must be a whole number of items, 1 or more, not {size!r}.")
        return np.argsort(-vote_values(self._panel, self.probabilities), kind="stable")[:size]

    def _summary(self) -> Summary:
        count = len(self.annotators)
        shown = f"These are {_MOST_ANNOTATORS_SHOWN} of the {count:,} annotators, the most harmful first. "
        return Summary(
            headline=headline(self.estimate),
            tables=[as_text(most_harmful_first(self.annotators).head(_MOST_ANNOTATORS_SHOWN))],
            notes=[(shown if count > _MOST_ANNOTATORS_SHOWN else "") + footing(self.estimate)],
            warnings=self.warnings,
        )

    def _as_estimate(self) -> NoiseEstimate:
        return self.estimate

    def _with_item_hashes(self) -> NoiseEstimate:
        """The estimate to save, which knows its items again."""
        if self._items is None:
            return self._findings
        keys = replace(self._findings._keys or RowKeys.of(None), index=index_hashes(self._items))
        return replace(self._findings, _keys=keys)

    def _items_among(self, *arguments: Any) -> pd.Index | None:
        """The items, in order. After loading, they are found in the index of one of these per-row arguments."""
        hashes = None if self._findings._keys is None else self._findings._keys.index
        if self._items is not None or hashes is None:
            return self._items
        indexes = [one.index for one in arguments if isinstance(one, pd.Series | pd.DataFrame)]
        for index in [pd.RangeIndex(len(hashes)), *indexes]:
            places = paired(hashes, index_hashes(index))
            if (places != GONE).all():
                return index[places]
        return pd.Index(hashes)  # which no other index matches

    @property
    def _panel(self) -> Panel:
        assert self._findings._panel is not None
        return self._findings._panel
