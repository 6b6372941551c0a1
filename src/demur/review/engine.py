"""The review without its state, for `Review`, the audit folder and the page to build on.

A review is three things, and all else is a function of them, so it can be rebuilt from a log:

- `Candidates`: the audit. `of_table(findings, X)` takes any estimate's findings, with features or None, and
  `of_pool(findings, block, inclusion)` a random sample of a larger table. Make it once, since it keeps its workings.
- A list of `Ask`: what was asked, in order, why, and with what probability. Only ever append to it.
- The current answers: a mapping from a position to a code of `answer_codes`. Change or remove them freely. An answer
  for a row that no entry asks about is a correction, and counts in no sample.

`refit` gives the `Progress`: its `findings`, `remaining`, `next_looks_fix` and `worth_continuing`, and `beliefs`, whose
`labels`, `source`, `posterior` and `answers_of` take any block of rows. `choose` gives entries to append. It takes any
`Progress` of the same candidates, however stale, so a page can refit on another thread; neither changes its arguments.
`waiting` gives the entries to show, in order, and `Ask.is_random` says where to hide the given label.

**A plan** is taken in by putting `asks_of_plan(plan)` before the stored entries on every call, and its answers among
the others. It may be extended at any time. Its unanswered rows are not `waiting`, and `choose` may ask about them.
In a pool, its rows must be candidates of inclusion 1.

**A new version of the table** needs the positions in the log and the answers moved, with `GONE` for a row that was
removed. Give each row the version in which it first could be drawn as `since_version`, and pass the newest to `choose`.
Rows that no draw could have reached widen the intervals by their whole weight, until later draws cover them.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from demur._core.labels import MISSING
from demur.review.asks import GONE, Ask
from demur.review.candidates import Candidates
from demur.review.choosing import draws_in_round, next_round
from demur.review.design_weights import design_of, first_named, rows_of
from demur.review.learning import Learned, learn
from demur.review.progress import Progress

Answers = Mapping[int, int]


def refit(candidates: Candidates, asks: Sequence[Ask], answers: Answers, *, learned: Learned | None = None) -> Progress:
    """Learn from the answers, unless what was `learned` from these very answers is at hand."""
    own = candidates.own_answers(answers)
    rows = rows_of(candidates, asks)
    is_question = np.array([ask.purpose != "known" for ask in asks], dtype=bool) & (rows != GONE)
    is_correction = ~np.isin(candidates.items, candidates.items[rows[is_question]])
    return Progress(
        candidates=candidates,
        own_answers=own,
        is_correction=is_correction,
        design=design_of(candidates, asks, candidates.with_copies(own)),
        learned=learn(candidates, own, is_correction) if learned is None else learned,
    )


def choose(
    progress: Progress,
    asks: Sequence[Ask],
    answers: Answers,
    *,
    size: int,
    seed: int,
    budget: int | None = None,
    version: int = 0,
) -> list[Ask]:
    """The entries to append for a round of `size` questions, or fewer if the rows run out. Store all, "known" too."""
    candidates = progress.candidates
    positions = candidates.rows.position
    own = candidates.own_answers(answers)
    is_unnamed = first_named(candidates, asks, rows_of(candidates, asks)) == len(asks)
    known = np.flatnonzero(is_unnamed & (own != MISSING))
    is_left = is_unnamed & candidates.is_open & (candidates.with_copies(own) == MISSING)

    # A plan's rows count once they are answered. Each version of the table needs draws of its own.
    looks = [ask for ask in asks if ask.purpose in ("measure", "fix") or (ask.is_random and ask.position in answers)]
    recent = [ask for ask in looks if ask.version == version]
    draws = sum(ask.is_random for ask in recent)
    count = draws_in_round(progress, size=size, looks=len(recent), draws=draws, budget=budget)
    # Rows that joined later have been open to fewer draws, so each of those favours them in proportion.
    draw_versions = np.sort([ask.version for ask in looks if ask.is_random])
    draws_since = len(draw_versions) - np.searchsorted(draw_versions, candidates.since_version)
    emphasis = 1 / np.maximum(draws_since + count, 1)

    rng = np.random.default_rng([seed, len(asks)])
    new = [Ask(int(positions[row]), "known", version=version) for row in known]
    for row, probability in next_round(progress, is_left, size=size, draws=count, emphasis=emphasis, rng=rng):
        if probability is None:
            new.append(Ask(int(positions[row]), "fix", version=version))
        else:
            new.append(Ask(int(positions[row]), "measure", probability, version))
    return new


def waiting(candidates: Candidates, asks: Sequence[Ask], answers: Answers) -> list[Ask]:
    """The questions that have no answer, in the order in which to put them."""
    is_unanswered = candidates.is_open & (candidates.with_copies(candidates.own_answers(answers)) == MISSING)
    rows = rows_of(candidates, asks)
    return [
        ask
        for ask, row in zip(asks, rows.tolist(), strict=True)
        if ask.purpose in ("measure", "fix") and row != GONE and is_unanswered[row]
    ]
