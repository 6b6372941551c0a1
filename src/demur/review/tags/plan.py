"""A check of one round, for tags. It is a simple random sample, since every tag has its rates to measure."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from demur._core.errors import InputError, Position, listed
from demur._core.frames import in_pandas
from demur._core.rows import Block
from demur._core.tags import Tags, codes_of_bits, tag_code
from demur._core.validation import check_count
from demur.noise.tags import TagEstimate
from demur.review.plan import CheckPlan, Strata
from demur.review.tags.progress import TagPool, TagProgress
from demur.survey.looks import Looks, answers_of, is_indexed_by_position

_DRAW_RECIPE = "splitmix64"


class _OneStratum(Strata):
    def of(self, block: Block) -> np.ndarray:
        return np.zeros(len(block), dtype=int)


class TagPlan(CheckPlan):
    """A `CheckPlan` whose answers are lists of tags."""

    estimate: TagEstimate  # type: ignore[assignment]

    @classmethod
    def _design(cls, estimate: TagEstimate, size: int, seed: int, checkers_right: bool) -> Self:
        found: Any = estimate
        strata = _OneStratum(
            calibration=None,  # type: ignore[arg-type]
            doubt_recipe="",
            draw_recipe=_DRAW_RECIPE,
            band_edges=np.empty(0),
            index=np.zeros((1, 1), dtype=int),
            sizes=np.array([len(estimate.given)]),
            shares=np.ones(1),
        )
        return cls._draw(found, strata, size=check_count("size", size), seed=seed, checkers_right=checkers_right)

    def resolve(self, true_labels: Any) -> TagEstimate:  # type: ignore[override]
        """Take in the answers.

        Parameters
        ----------
        true_labels : list, Tags, data frame or mapping
            An answer for each of `rows`, in order, or a mapping from positions to answers. An answer is a list of tags,
            which is empty for none; "?" for a row that the checker cannot decide; or None if it is not checked yet.

        Returns
        -------
        TagEstimate
            A new estimate, which assumes nothing about how the mistakes arise.
        """
        rows = self.rows.tolist()
        if isinstance(true_labels, pd.Series) and is_indexed_by_position(true_labels, self.rows):
            true_labels = true_labels.to_dict()
        if isinstance(true_labels, Mapping):
            if unplanned := set(true_labels) - set(rows):
                raise InputError(
                    f"Position {listed(sorted(unplanned))} is not in the plan. Only `plan.rows` can count."
                )
            true_labels = list(map(true_labels.get, rows))
        codes = np.array(tag_codes(true_labels, self.estimate.classes, len(rows)), object)
        answers = answers_of(self.rows, codes, "right" if self._checkers_right else "fallible")
        if not answers:
            raise InputError("No row has an answer yet. Fill in the true tags of at least the first few rows.")
        found = TagProgress(
            self.estimate, TagPool.of(self.estimate), self._with_sample(Looks(answers=answers))
        ).estimate
        for notice in () if found.check is None else found.check._notices:
            notice.warn()
        return found

    def _with_tags(self, names: Iterable[Any]) -> Self:
        return replace(self, estimate=self.estimate._with_tags(names))  # type: ignore[arg-type]


def tag_codes(true_labels: Any, names: np.ndarray, rows: int, way_out: str = "") -> list[int]:
    """The code of the answer for each of so many rows."""
    answers = in_pandas(true_labels)
    is_table = isinstance(answers, np.ndarray) and answers.ndim == 2 and answers.dtype.kind in "biuf"
    if is_table or isinstance(answers, pd.DataFrame | Tags):
        codes = codes_of_bits(Tags(answers, classes=names if is_table else None).among(names))
    else:
        codes = []
        for at, answer in enumerate([answers] if pd.api.types.is_scalar(answers) else answers):
            try:
                codes.append(tag_code(answer, names, way_out))
            except InputError as error:
                raise InputError("The answer at ", Position(at), f": {error}") from None
    if len(codes) != rows:
        raise InputError(
            f"true_labels has {len(codes):,} answers for {rows:,} rows. Give a list of tags for each row, as in "
            "[['a', 'b'], [], ['b']]."
        )
    return codes
