"""The review of tags that users hold."""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from demur._core.errors import InputError
from demur._core.rows import as_seed
from demur._core.summary import Summary
from demur._core.tags import Tags, refuse_with_tags, tags_for
from demur._core.validation import by_index, check_count, check_flag
from demur.audit.estimate import estimate_noise, estimate_noise_from_scores
from demur.audit.from_rows import split_off
from demur.noise.tags import TagEstimate, share_sentence
from demur.pretrained.column_vectors import plain_table
from demur.review.brief import Brief, check_goal
from demur.review.review import Review, source_table
from demur.review.start import check_sources, settled_later
from demur.review.tags.plan import TagPlan, tag_codes
from demur.review.tags.progress import TagPool, TagProgress
from demur.scoring.features import row_count
from demur.scoring.table_reading import embedded

_ONE_LABEL_ONLY = ("ordered", "by", "true_labels", "stated_confidence", "earlier", "trusted_labels")


class TagReview(Review):
    """What `Review` returns for `Tags`. One look settles all of a row's tags, and an answer is a list of them.

    `labels` and `probabilities` have a column for each tag. `remaining` is the share of the rows with a wrong tag left.
    """

    _audit: TagEstimate  # type: ignore[assignment]
    _plan: TagPlan | None
    _fitted: TagProgress | None

    @by_index("X", "scores", "groups")
    def __init__(
        self,
        X: Any,
        y: Tags,
        *,
        classes: Any = None,
        goal: str = "fix",
        budget: int | None = None,
        checkers_right: bool = False,
        scores: Any = None,
        start: Any = None,
        scorer: Any = None,
        embed: Any = None,
        groups: Any = None,
        confidence: float = 0.95,
        random_state: Any = None,
        n_jobs: int | None = None,
        **others: Any,
    ) -> None:
        for name in others.keys() - _ONE_LABEL_ONLY:
            raise TypeError(f"Review() got an unexpected keyword argument {name!r}")
        refuse_with_tags(**others)
        goal = check_goal(goal)
        budget = None if budget is None else check_count("budget", budget)
        checkers_right = check_flag("checkers_right", checkers_right)
        check_sources(X, y, scores=scores, scorer=scorer, start=start, embed=embed)
        seed = as_seed(random_state)
        X, named = split_off(X, groups=groups)
        features = embedded(X, embed, n_jobs)
        y = y if X is None else tags_for(plain_table(X), y, row_count(X))
        shared = {"classes": classes, "confidence": confidence, "random_state": seed, **named}
        with settled_later(goal == "measure"):
            if start is not None:
                found: Any = _checked_start(start, y)._with_tags(() if classes is None else classes)
            elif scores is None:
                found = estimate_noise(features if scorer is None else X, y, scorer=scorer, n_jobs=n_jobs, **shared)
            else:
                found = estimate_noise_from_scores(scores, y, **shared)
        if features is not None and (found._features is None or found._features.table is not features):
            found = found._with_table(features)
        brief = Brief(goal=goal)
        self._begin(found, TagPool.of(found), budget=budget, seed=seed, checkers_right=checkers_right, brief=brief)

    def _begin(self, found: Any, pool: Any, **settings: Any) -> None:
        super()._begin(found, TagPool.of(found, pool.since_version), **settings)

    def add_class(self, name: Any) -> None:
        """Add a tag that no row was given. Answers may then name it, and the model learns it from those.

        Earlier answers count as saying that their rows lack it, until those are answered again.

        Parameters
        ----------
        name : str or number
            The tag. Nothing happens if it is one already.
        """
        if self._audit._with_tags([name]) is not self._audit:
            self._keep_class(name)
            self._widen([name])

    @property
    def labels(self) -> pd.DataFrame:
        """The best tags for each row, with a column of true and false for each tag."""
        return self._framed(self._progress.tags)

    @property
    def probabilities(self) -> pd.DataFrame:
        """The chance that each row truly has each tag."""
        return self._framed(self._progress.probabilities)

    @property
    def source(self) -> np.ndarray:
        """Where each row's tags are from: "given", "checked" or "model"."""
        return self._progress.source.copy()

    @property
    def answers(self) -> pd.DataFrame:
        """As for one label a row. The `answer` and the `outcome` are texts, such as "a|b", "none" or "?"."""
        return self._progress.answers.copy()

    def shares(self, by: Any = None) -> pd.DataFrame:
        """Estimate the true share of the rows that have each tag.

        Parameters
        ----------
        by : None
            Tags have no figures by segment.

        Returns
        -------
        pandas.DataFrame
            The `value` with its `low` and `high` ends, indexed by tag.
        """
        refuse_with_tags(by=by)
        if self._progress.estimate.check is None:
            raise InputError("No row that was drawn at random has an answer yet. Answer a round first.")
        table = self._progress.estimate.to_frame()[["true_prior", "true_prior_low", "true_prior_high"]]
        return table.set_axis(["value", "low", "high"], axis=1)

    def _measures(self, *_arguments: Any, **_options: Any) -> NoReturn:
        raise InputError("Means, biases and comparisons are for one label a row. For tags, see shares() and estimate.")

    def _framed(self, values: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(values, index=self._audit.given.index, columns=self.classes.tolist(), copy=True)

    def _codes(self, true_labels: Any, rows: int) -> np.ndarray:
        return np.array(tag_codes(true_labels, self.classes, rows, " If it is missing, add it with add_class."), object)

    def _widen(self, names: Sequence[Any]) -> None:
        """New tags come last, so no code moves."""
        if (wider := self._audit._with_tags(names)) is not self._audit:
            self._plan = None if self._plan is None else self._plan._with_tags(names)
            self._audit = wider
            self._fitted = None

    @property
    def _progress(self) -> TagProgress:
        looks = self._all_looks
        if self._fitted is None or self._fitted.looks.standing != looks.standing:
            self._fitted = TagProgress(self._audit, self._pool, looks, brief=self._brief)
        return self._fitted

    def _summary(self) -> Summary:
        progress = self._progress
        found = progress.estimate
        lead = "No row that was drawn at random has an answer yet, so it is not known how many tags are wrong."
        if found.check is not None:
            left = share_sentence(progress.remaining, "of the rows still have a wrong tag", found.confidence)
            lead = f"As given: {found._headline} With {progress.answered:,} of the rows checked: {left}"
        table = source_table(progress.source, (progress.tags != found.given.values).any(axis=1))
        return Summary(headline=lead, tables=[table], notes=[progress.outlook], warnings=found.warnings)


def _checked_start(start: Any, tags: Tags) -> TagEstimate:
    if not isinstance(start, TagEstimate):
        raise InputError("With tags, start must be an estimate of those tags, such as estimate_noise gives.")
    if not np.array_equal(tags.among(start.classes), start.given.values):
        raise InputError("start was estimated from other rows or tags. Pass X and y as they were audited.")
    return start
