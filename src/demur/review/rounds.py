"""Which rows a review looks at next: some drawn at random, to measure, and the rest where the label is least sure."""

from collections.abc import Iterator

import numpy as np
from sklearn.metrics.pairwise import cosine_similarity

from demur._core.labels import MISSING, UNSURE
from demur._core.row_keys import GONE
from demur.review.measuring import measuring_round
from demur.review.progress import NEXT_LOOKS, Progress
from demur.survey.looks import QUESTIONS, Ask, Looks
from demur.survey.weights import Pool

# The share of the looks that measure. It follows the share of wrong labels between these, since rare mistakes can be
# bounded by few draws, and could not be counted by many. Where checkers may slip, the draws must measure that too.
_LEAST_MEASURING_SHARE = 0.08
_MOST_MEASURING_SHARE = 0.25
_MEASURING_PER_WRONG_SHARE = 2.0
_FIRST_DRAWS = 30  # these come early, since they show what kind of table it is
_FIRST_DRAWS_OF_BUDGET = 0.25  # but they take no more than this share of a budget
_FIRST_DRAWS_OF_LOOKS = 0.5  # nor of the looks so far
_AMPLE_DRAWS = 400  # they give about five points either way, so after them the least share will do
# As the labels that a look mends fall through this range, more and more of the looks go to narrowing the intervals.
_DWINDLING_YIELD = (0.01, 0.05)
_SHARE_WHEN_NOTHING_IS_LEFT = 0.8

_EVEN_PART = 0.75  # of a draw's probability, which bounds a row's weight by 4/3 of that in an even draw
_RARE_MISTAKES = 0.1  # below this share the draws grow more even, since the interval then rests on the heaviest row
_LEAST_DEVIATION = 1e-9  # makes the draws even if the model is sure of every row

_LIKENESS_PENALTY = 0.7  # the share of its priority that a row loses beside one that is just like it
_PENALTY_POWER_FOR_TERMS = 3  # texts on one subject share only a few terms, so a little likeness counts for more
_RIVALS_PER_PICK = 10
_MOST_RIVALS = 2_000  # bounds the time

# A drawn row is looked at again while the chance that its outcome is wrong is above this, since it stands for many.
_DOUBT_OF_DRAW = 0.2
_MOST_LOOKS_AT_DRAW = 3
_SECOND_LOOK_HANDICAP = 0.3  # off its priority, since a new row teaches the model more
_MOST_LOOKS = 5  # at any row. One that is still in doubt is for a lead to settle.


def next_asks(
    progress: Progress,
    looks: Looks,
    *,
    size: int,
    seed: int,
    budget: int | None = None,
    version: int = 0,
    checker: str | None = None,
) -> list[Ask]:
    """The entries to add to `looks` for a round of `size` questions, or fewer if the rows run out.

    `progress` may be of fewer answers than `looks` has, so that a page can refit on another thread.
    """
    pool = progress.pool
    positions = pool.rows.position
    own = pool.own_answers(looks.outcomes)
    is_unnamed = pool.first_named(looks.asks) == len(looks.asks)
    known = np.flatnonzero(is_unnamed & (own != MISSING))
    is_left = is_unnamed & pool.is_open & (pool.with_copies(own) == MISSING)
    times_seen = _open_to_second_look(progress, looks, checker)
    size = min(size, int(is_left.sum() + np.count_nonzero(times_seen)))
    is_unsettled_draw = (times_seen > 0) & (times_seen < _MOST_LOOKS_AT_DRAW) & (progress.design.expansion > 0)
    doubt = np.where(is_unsettled_draw, 1 - progress.posterior.max(axis=1), 0)
    redrawn = np.argsort(-doubt, kind="stable")[: min(np.count_nonzero(doubt > _DOUBT_OF_DRAW), size // 2 + 1, size)]
    times_seen[redrawn] = 0

    # A sample's rows count once they are answered. Each version of the table needs draws of its own.
    spent = [
        ask
        for ask in looks.asks
        if ask.purpose in QUESTIONS or (ask.purpose == "sample" and ask.position in looks.outcomes)
    ]
    recent = [ask for ask in spent if ask.version == version]
    draws = sum(ask.is_random for ask in recent)
    is_measuring = progress.brief.goal == "measure"
    count = (
        size if is_measuring else _draws_in_round(progress, size=size, looks=len(recent), draws=draws, budget=budget)
    )
    size -= len(redrawn)
    count = min(count, size, int(is_left.sum()))
    # Rows that joined later have been open to fewer draws, so each of those favours them in proportion.
    draw_versions = np.sort([ask.version for ask in spent if ask.is_random])
    draws_since = len(draw_versions) - np.searchsorted(draw_versions, pool.since_version)
    emphasis = 1 / np.maximum(draws_since + count, 1)

    rng = np.random.default_rng([seed, len(looks.asks)])
    new = [Ask(int(positions[row]), "known", version=version) for row in known]
    again = redrawn.tolist()
    is_open = is_left | (times_seen > 0)
    if is_measuring and count == size > 0:
        chosen = measuring_round(progress, np.where(is_left, emphasis, 0), size, rng)
    else:
        chosen = _next_round(progress, is_left, is_open, size=size, draws=count, emphasis=emphasis, rng=rng)
    for row, probability in chosen:
        if not is_left[row]:
            again.append(row)
        elif probability is None:
            new.append(Ask(int(positions[row]), "fix", version=version, checker=checker))
        else:
            new.append(Ask(int(positions[row]), "measure", probability, version, checker))
    # Second looks come last, so that a checker who works alone has had time to forget the first.
    for position in positions[again].tolist():
        new.append(
            Ask(position, "again", version=version, checker=checker, answers_before=len(looks.standing[position]))
        )
    return new


def open_asks(pool: Pool, looks: Looks) -> list[Ask]:
    """The questions of those rounds that have no answer, in the order in which to put them."""
    is_unanswered = pool.is_open & (pool.with_copies(pool.own_answers(looks.outcomes)) == MISSING)
    rows = pool.index_of([ask.position for ask in looks.asks])
    return [
        ask
        for ask, row in zip(looks.asks, rows.tolist(), strict=True)
        if row != GONE
        and (
            looks.open_second_looks.get(ask.position) is ask
            or (ask.purpose in ("measure", "fix") and is_unanswered[row])
        )
    ]


def _open_to_second_look(progress: Progress, looks: Looks, checker: str | None) -> np.ndarray:
    """For each row, the number of its answers if this checker may be asked for another, and otherwise 0.

    It goes to someone else if there is anyone. A row whose last checker could not tell is left alone.
    """
    team = ({ask.checker for ask in looks.asks} | {answer.checker for answer in looks.answers}) - {None}
    has_others = checker is not None and bool(team - {checker})
    counts = {
        position: len(answers)
        for position, answers in looks.standing.items()
        if answers == progress.looks.standing.get(position)
        and len(answers) < _MOST_LOOKS
        and answers[-1].code != UNSURE
        and position not in looks.sure
        and position not in looks.open_second_looks
        and not (has_others and any(answer.checker == checker for answer in answers))
    }
    return np.maximum(progress.pool.own_answers(counts), 0)


def _draws_in_round(progress: Progress, *, size: int, looks: int, draws: int, budget: int | None) -> int:
    """How many of a round's rows should measure, after so many looks of which so many did."""
    wanted = _draws_wanted(progress, looks=looks + size, budget=budget) - draws
    if not progress.is_early:
        share = np.interp(progress.forecast / NEXT_LOOKS, _DWINDLING_YIELD, [_SHARE_WHEN_NOTHING_IS_LEFT, 0])
        wanted = max(wanted, int(share * size))
    return int(np.clip(wanted, 0, size))


def _draws_wanted(progress: Progress, *, looks: int, budget: int | None) -> int:
    """How many of the first `looks` looks should measure."""
    share = np.clip(_MEASURING_PER_WRONG_SHARE * progress.wrong_guess, _LEAST_MEASURING_SHARE, _MOST_MEASURING_SHARE)
    if not progress.is_sure:
        share = _MOST_MEASURING_SHARE
    steady = min(share * looks, _AMPLE_DRAWS + _LEAST_MEASURING_SHARE * looks)
    first = _FIRST_DRAWS if budget is None else min(_FIRST_DRAWS, _FIRST_DRAWS_OF_BUDGET * budget)
    return int(np.ceil(max(steady, min(first, _FIRST_DRAWS_OF_LOOKS * looks))))


def _next_round(
    progress: Progress,
    is_left: np.ndarray,
    is_open: np.ndarray,
    *,
    size: int,
    draws: int,
    emphasis: np.ndarray,
    rng: np.random.Generator,
) -> Iterator[tuple[int, float | None]]:
    """Rows, each with the probability that it had if it was drawn. A row's copies leave with it.

    Rows are drawn from those `is_left`, and picked from those `is_open`, which may have answers already.
    The draws are spread through the round, so that a checker can stop anywhere and have done some of both.
    """
    if not is_open.any():
        return
    items = progress.pool.items
    left = np.flatnonzero(is_left)
    sizes = _draw_sizes(progress, np.where(is_left, emphasis, 0)) if is_left.any() else np.zeros(len(items))
    # Exponential clocks ring in the order of successive draws in proportion to size (Efraimidis and Spirakis, 2006).
    to_draw = iter(left[np.argsort(rng.exponential(size=len(left)) / sizes[left])])
    to_pick = iter(_picking_order(progress, is_open, size))
    draw_turns = {turn * size // draws for turn in range(draws)}

    item_sizes = np.bincount(items, sizes)
    total = sizes.sum()
    taken: set[int] = set()
    for turn in range(size):
        is_drawn = turn in draw_turns
        row = next((row for row in (to_draw if is_drawn else to_pick) if items[row] not in taken), None)
        if row is None and is_drawn:  # only second looks are left
            row, is_drawn = next((row for row in to_pick if items[row] not in taken), None), False
        if row is None:
            return
        yield int(row), float(sizes[row] / max(total, sizes[row])) if is_drawn else None
        taken.add(items[row])
        total -= item_sizes[items[row]]


def _draw_sizes(progress: Progress, emphasis: np.ndarray) -> np.ndarray:
    """Beyond the even part, a row's probability follows the standard deviation of its outcome (Neyman, 1934)."""
    represented = emphasis / progress.pool.inclusion
    wrong = _doubt(progress)
    deviation = np.sqrt(wrong * (1 - wrong)) + _LEAST_DEVIATION
    uneven = (1 - _EVEN_PART) * min(progress.wrong_guess / _RARE_MISTAKES, 1)
    return represented * (1 - uneven + uneven * deviation / np.average(deviation, weights=represented))


def _picking_order(progress: Progress, is_open: np.ndarray, size: int) -> np.ndarray:
    """By priority, but a row gives way by its likeness to those before it, which teach the same (Brinker, 2003)."""
    priority = _priority(progress, is_open)
    order = np.flatnonzero(is_open)[np.argsort(-priority[is_open], kind="stable")]
    features = progress.audit._features
    if features is None or progress.answered == 0 or features.neighbours is None:
        return order
    rivals = order[: min(_RIVALS_PER_PICK * size, _MOST_RIVALS)]
    likeness = cosine_similarity(features.neighbours.smoother.basis[rivals]).clip(min=0)
    power = _PENALTY_POWER_FOR_TERMS if features.neighbours.is_term.any() else 1
    kept = np.ones(len(rivals))
    chosen: list[int] = []
    for _ in range(min(size, len(rivals))):
        worth = priority[rivals] * kept
        worth[chosen] = -np.inf
        chosen.append(int(worth.argmax()))
        kept = np.minimum(kept, (1 - _LIKENESS_PENALTY * likeness[chosen[-1]]) ** power)
    return np.r_[rivals[chosen], np.delete(order, chosen)]


def _priority(progress: Progress, is_open: np.ndarray) -> np.ndarray:
    """Highest where the best label has the least lead over its rival (Scheffer, Decomain and Wrobel, 2001).

    That leaves it to the model to mend what it is sure of. Until the answers show that it may, such rows keep their
    given labels, which trail, and so they come first.
    """
    items = progress.pool.items
    if progress.answered == 0:
        doubt = _doubt(progress)
    else:
        own = (np.arange(len(items)), progress.labels)
        rivals = progress.posterior.copy()
        rivals[own] = 0
        doubt = 1 + rivals.max(axis=1) - progress.posterior[own]
        doubt *= np.where(progress.own_answers >= 0, 1 - _SECOND_LOOK_HANDICAP, 1)
    return np.bincount(items, np.where(is_open, doubt, 0))[items]  # a look at a repeated item mends every copy


def _doubt(progress: Progress) -> np.ndarray:
    """The chance that a row's label is wrong. Before any answer the model is too sure, so the audit's is used."""
    pool = progress.pool
    if progress.answered > 0:
        return progress.wrong_chance.clip(0, 1)
    suspicion = pool.rows.column(progress.alone._suspicion_of)
    return np.where(pool.rows.given >= 0, suspicion, progress.wrong_chance).clip(0, 1)
