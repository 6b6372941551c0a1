"""The review that users hold."""

from collections.abc import Sequence
from dataclasses import replace
from functools import update_wrapper
from typing import Any, Self

import numpy as np
import pandas as pd

from demur._core.errors import InputError, Position, quoted
from demur._core.labels import UNSURE, answer_codes, grades_from_minus_one, named_classes, per_row
from demur._core.rows import Block, as_seed
from demur._core.summary import Summarised, Summary
from demur._core.tags import Tags
from demur._core.validation import by_index, check_count, check_flag
from demur._core.votes import Votes, is_votes
from demur.audit.from_rows import split_off
from demur.noise.added_classes import Widening, with_classes
from demur.noise.estimate import NoiseEstimate
from demur.noise.wording import answers_footing, headline, left_sentence
from demur.pretrained.identity import Embed
from demur.review.brief import Brief, check_goal, ordered_categories, read_brief, read_earlier
from demur.review.features import KeepsFeatures
from demur.review.figures import Figures
from demur.review.plan import CheckPlan
from demur.review.progress import Progress, pool_of
from demur.review.rounds import next_asks, open_asks
from demur.review.start import audit_of, check_sources, settled_later, with_all_of, with_human_labels
from demur.survey.looks import Answer, Ask, Authority, Looks, checker_name
from demur.survey.weights import Pool
from demur.votes.combined import CombinedVotes
from demur.votes.combining import by_item

SAMPLED_IN_POOL = 2_000  # rows of a table on Dask that a review can draw from
_IF_MISSING = " If a class is missing, add it with add_class."


class Review(Summarised, KeepsFeatures, Figures):
    """Correct a table's labels with the fewest looks, and know how many are still wrong.

    Ask for a round of rows, have a person answer, and repeat. Some rows are drawn at random, to measure; the others
    are those whose label is least sure. A model learns from the answers, and changes labels that nobody has checked
    only if the answers show that this helps. Pass the review as `noise=` to train or evaluate with all that it knows.

    With `goal="measure"` it corrects figures and not rows: every look goes to narrowing the intervals of `shares`,
    `mean` and `differences`, for all rows and for each segment. Those hold however the given labels are biased.

    An answer is evidence, since checkers slip too. The review learns how often each of them does, asks for a second
    look where that pays, and allows for slips in its labels and in every interval.

    Parameters
    ----------
    X : array-like, sparse matrix, data frame or None
        The features, as for `estimate_noise`. It may be None, but the answers then teach much less.
    y : array-like of shape (rows,), votes or Tags
        The given labels. A row without one gets the model's, and may be asked about. Of votes, as `combine_votes`
        takes or returns them, the combined labels count as the given ones, and `estimate.annotators` has their table.
        With `Tags`, an answer is a list of tags, and `labels` and `probabilities` are frames with a column for each.
    classes : array-like, optional
        All the classes, if some are no row's label or some labels are no class. Grades go from lowest to highest.
    ordered : bool, default=False
        Whether the classes are grades. Those that are not numbers take their order from `classes`, or from an ordered
        categorical `y`.
    goal : {"fix", "measure"}, default="fix"
        Whether the looks should correct the most labels, or give the narrowest intervals. Either gives both results.
    by : array-like of shape (rows,) or column name, optional
        Each row's segment, such as the system that wrote it. With `goal="measure"`, each gets its share of the looks.
    true_labels : array-like of shape (rows,) or column name, optional
        A person's labels for a random part of the rows, missing elsewhere. They are taken as right. That part may have
        been drawn at another rate for each given label or segment, or by whole `groups`.
    stated_confidence : array-like of shape (rows,) or column name, optional
        How sure the labeller said it was of its own label, on any scale. The answers show how far to believe that.
    earlier : Review or NoiseEstimate, optional
        A checked batch that the same judge labelled. Its check serves this one too, if the judge's flip rates have
        not changed within any segment of `by`. Answers for this batch test that. See `earlier_check`.
    budget : int, optional
        The looks that are planned in all. It is not a limit: a small one only spends fewer on measuring.
    checkers_right : bool, default=False
        Whether every answer is right, as an expert's or a simulation's may be. No row then gets a second look.
    scores : array-like of shape (rows, classes) or (rows,), optional
        Out-of-sample scores, as for `estimate_noise_from_scores`. By default they are learned from X.
    start : NoiseEstimate, optional
        An estimate of these very labels to go on from, with any answers that it has. It takes the place of `scores`,
        `scorer`, `groups`, `trusted_labels` and `confidence`.
    scorer : scikit-learn classifier or Pipeline, optional
        Learns the scores in place of the default learners.
    embed : bool, str, path or list of those, optional
        A pretrained model for texts and pictures, as for `estimate_noise`. The answers then teach more. With `scores`
        or `scorer`, it serves only that.
    groups : array-like of shape (rows,) or column name, optional
        Rows that share a value stay within one fold when the scores are learned. If they are the prompts that
        the segments answered, `differences` are paired, and prompts of up to 20 rows are drawn whole to measure.
    trusted_labels : label or list of labels, default=()
        Given labels that are always right. Their rows are never asked about.
    confidence : float, default=0.95
        The level of all intervals.
    random_state : int, Generator or RandomState, optional
        The same seed and the same answers give the same review, for any `n_jobs`.
    n_jobs : int, optional
        The number of threads that learn the scores. By default one for each core.

    Attributes
    ----------
    classes : ndarray of shape (n_classes,)
        The classes, sorted, with any that were added.
    grades : ndarray of shape (n_classes,) or None
        Ordered classes, from lowest to highest.
    earlier_check : str or None
        With `earlier`: "assumed" until this batch has answers, and then "passed" or "failed".
    labels : ndarray of shape (rows,)
        The best label for each row.
    probabilities : ndarray of shape (rows, n_classes)
        P(true class) for each row.
    source : ndarray of shape (rows,)
        Where each label is from: "given", "checked" or "model".
    estimate : NoiseEstimate
        How wrong the labels were as they were given.
    remaining : float
        The share of `labels` that is still wrong.
    remaining_interval : ndarray of shape (2,)
        Its low and high ends.
    next_looks_fix : float
        The number of labels that the next 50 looks are expected to fix.
    worth_continuing : bool
        Whether further looks still pay.
    waiting : ndarray of int
        The rows that were asked about and have no answer, or still lack their second look.
    answers : pandas.DataFrame
        Each standing answer, with what its row's answers come to.
    checkers : pandas.DataFrame
        Each checker's accuracy, with its interval.

    References
    ----------
    Des Raj (1956). Some estimators in sampling with varying probabilities without replacement. Journal of the American
    Statistical Association, 51.

    Examples
    --------
    >>> import numpy as np
    >>> import demur
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(600, 2))
    >>> true = X[:, 0] + X[:, 1] > 0
    >>> given = X[:, 0] + rng.normal(scale=0.1, size=600) > 0  # a rule that overlooks the second column
    >>> review = demur.Review(X, given, budget=90, random_state=0)
    >>> for _ in range(3):
    ...     rows = review.ask(30)
    ...     review.answer(rows, true[rows])
    >>> bool((given != true).mean() > 0.2), bool((review.labels != true).mean() < 0.05)
    (True, True)
    """

    _audit: NoiseEstimate  # with any looks that it was made with
    _pool: Pool
    _plan: CheckPlan | None
    _log: Looks
    _budget: int | None
    _seed: int
    _checkers_right: bool
    _version: int  # of the table
    _fitted: Progress | None

    def __new__(cls, X: Any = None, y: Any = None, **_options: Any) -> Any:
        from demur.review.tags.review import TagReview  # which builds on this class

        return super().__new__(TagReview if cls is Review and isinstance(y, Tags) else cls)

    @by_index("X", "y", "scores", "groups", "by", "true_labels", "stated_confidence")
    def __init__(
        self,
        X: Any,
        y: Any,
        *,
        classes: Any = None,
        ordered: bool = False,
        goal: str = "fix",
        by: Any = None,
        true_labels: Any = None,
        stated_confidence: Any = None,
        earlier: Any = None,
        budget: int | None = None,
        checkers_right: bool = False,
        scores: Any = None,
        start: NoiseEstimate | None = None,
        scorer: Any = None,
        embed: Embed = None,
        groups: Any = None,
        trusted_labels: Any = (),
        confidence: float = 0.95,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        budget = None if budget is None else check_count("budget", budget)
        checkers_right = check_flag("checkers_right", checkers_right)
        goal, ordered = check_goal(goal), check_flag("ordered", ordered)
        earlier = None if earlier is None else read_earlier(earlier)
        seed = as_seed(random_state)
        items = y.items if isinstance(y, Votes) else None
        if isinstance(y, CombinedVotes):
            y, start, items = None, y.estimate, y._items_among(X, groups, by, true_labels, stated_confidence)
        check_sources(X, y, scores=scores, scorer=scorer, start=start, embed=embed)
        X, named = split_off(X, groups=groups, by=by, true_labels=true_labels, stated_confidence=stated_confidence)
        if items is not None:
            X, named = by_item(items, "X", X), {name: by_item(items, name, one) for name, one in named.items()}
        true_labels = named.pop("true_labels")
        classes = named_classes(classes)
        if classes is None and ordered:
            classes = ordered_categories(y) or (None if start is not None or is_votes(y) else grades_from_minus_one(y))
        with settled_later(goal == "measure" or true_labels is not None or earlier is not None):
            found = audit_of(
                X,
                y,
                classes=classes,
                scores=scores,
                start=start,
                scorer=scorer,
                embed=embed,
                groups=named["groups"],
                trusted_labels=trusted_labels,
                confidence=confidence,
                seed=seed,
                n_jobs=n_jobs,
            )
        found = found if earlier is None else with_all_of(found, earlier.estimate.classes.tolist())
        indexed = X if isinstance(X, pd.Series | pd.DataFrame) else y
        indexed = indexed if items is None else items.to_series()
        brief = read_brief(found, indexed, goal=goal, ordered=ordered, classes=classes, earlier=earlier, **named)
        if true_labels is not None:
            found = with_human_labels(found, true_labels, brief)
        self._begin(found, pool_of(found), budget=budget, seed=seed, checkers_right=checkers_right, brief=brief)

    update_wrapper(__new__, __init__, assigned=())  # so that help() shows the signature of __init__

    @classmethod
    def _of(
        cls,
        plan: CheckPlan,
        *,
        budget: int | None = None,
        version: int = 0,
        since_version: np.ndarray | None = None,
        most_suspect: Block | None = None,
        brief: Brief | None = None,
    ) -> Self:
        """The review that begins with a plan's rows. On Dask it picks among the `most_suspect`, and the plan's next."""
        found = plan.estimate
        drawn = None
        if not isinstance(found._rows, Block):
            longer = plan.extend(SAMPLED_IN_POOL - len(plan.rows)) if len(plan.rows) < SAMPLED_IN_POOL else plan
            drawn = (longer._drawn, longer.probabilities)
        certain = [] if most_suspect is None else [most_suspect]
        pool = pool_of(found, certain=certain, drawn=drawn, since_version=since_version)
        review = cls.__new__(cls)
        review._begin(
            found,
            pool,
            budget=budget,
            seed=found._seed,
            checkers_right=plan._checkers_right,
            plan=plan,
            version=version,
            brief=brief or Brief(),
        )
        return review

    def _begin(
        self,
        found: NoiseEstimate,
        pool: Pool,
        *,
        budget: int | None,
        seed: int,
        checkers_right: bool,
        brief: Brief,
        plan: CheckPlan | None = None,
        version: int = 0,
    ) -> None:
        self._audit = found
        self._pool = pool
        self._plan = plan
        self._log = Looks()
        self._budget = budget
        self._seed = seed
        self._checkers_right = checkers_right
        self._version = version
        self._brief = brief
        self._fitted = None

    def ask(self, size: int = 50, *, checker: str | None = None) -> np.ndarray:
        """Choose the next rows to look at.

        Small rounds learn fastest. Answer them in order, and without a look at the given label if you can.

        Parameters
        ----------
        size : int, default=50
            The number of rows. There are fewer if the table runs out.
        checker : str, optional
            Who will answer them, in upper or lower case. A second look then goes to someone else than the first did,
            if there is anyone.

        Returns
        -------
        ndarray of int
            Their positions. They differ, and unless the goal is to measure, none is a copy of another. A row from an
            earlier round may come back for a second look, which should be taken without its earlier answers in view.
        """
        return self._ask(check_count("size", size), self._progress, checker_name(checker, self._all_looks.checkers))

    @by_index("true_labels", "checker")
    def answer(self, rows: Any, true_labels: Any, *, checker: Any = None, final: bool = False) -> None:
        """Take in answers, in place of any that the same checker gave for these rows.

        Where the review has asked that checker for a second look, the answer stands beside their first.

        Parameters
        ----------
        rows : array-like of int
            Positions. An answer for a row that was not asked about is a correction: it fixes that row and teaches the
            model, but counts in no sample.
        true_labels : array-like
            For each of those rows: a class, "other" for none of them, "?" if the checker cannot decide, or None to
            withdraw an answer.
        checker : str or array-like of str, optional
            Who answered: one name, or one for each row, in upper or lower case. Nobody's answer replaces another's, and
            each is weighed by its checker's accuracy. With `checkers_right`, the majority counts instead, a tie counts
            as "?", and an answer without a name replaces all of its row's earlier ones.
        final : bool, default=False
            Whether these answers settle their rows, whatever else is answered. Only another final one, or a final
            None, undoes that.
        """
        positions = _positions(rows, len(self._audit._rows))
        looks = self._all_looks  # first, since those of a folder may bring a class
        codes = self._codes(true_labels, len(positions))
        names = per_row("checker", [checker] * len(positions) if np.ndim(checker) == 0 else checker, len(positions))
        names = np.where(pd.isna(names), "", names.astype(object))
        authority: Authority = "right" if self._checkers_right else "fallible"
        authority = "final" if check_flag("final", final) else authority
        spelled: dict[Any, Any] = {}
        for name in dict.fromkeys(names):
            spelled[name] = checker_name(name, [*looks.checkers, *filter(None, spelled.values())])
        new = [
            Answer(position, code, name, looks.look_of(position, name, code), authority)
            for position, code, name in zip(positions.tolist(), codes.tolist(), map(spelled.get, names), strict=True)
        ]
        repeated = pd.Index([(answer.position, answer.checker) for answer in new], tupleize_cols=False).duplicated()
        if repeated.any():
            raise InputError("rows names ", Position(int(positions[repeated][0])), " twice. Give each row one answer.")
        self._pool.check_answers(positions, codes)
        self._add_answers(new)

    def add_class(self, name: Any) -> None:
        """Add a class that no given label has. Answers may then name it, and the model learns it from those.

        Rows that were answered "other" stay so until they are answered again. `classes` stays sorted, so the columns of
        `probabilities` may move.

        Parameters
        ----------
        name : str or number
            The class, of the same type as the others. Nothing happens if it is one already.
        """
        if not pd.api.types.is_scalar(name):
            raise InputError(f"add_class takes the name of one class, not {quoted(name)}.")
        if with_classes(self._audit, [name]) is not self._audit:  # what cannot be added is refused before it is kept
            if self._brief.grades is not None and np.isnan(self._brief.points(np.array([name], object))).any():
                raise InputError(f"{quoted(name)} has no place among the grades. Start again, and list every class.")
            self._keep_class(name)
            self._widen([name])

    @property
    def classes(self) -> np.ndarray:
        """The classes, sorted."""
        return self._audit.classes

    @property
    def labels(self) -> np.ndarray:
        """The best label for each row. A row that was answered "other" keeps its given one, and counts as wrong."""
        beliefs = self._progress.beliefs
        return self._audit._rows.column(lambda block: self.classes[beliefs.labels(block)])

    @property
    def probabilities(self) -> np.ndarray:
        """P(true class) for each row. What a row lacks of 1 is its chance of being none of the classes."""
        beliefs = self._progress.beliefs
        return self._audit._rows.column(lambda block: beliefs.posterior(block)[:, :-1])

    @property
    def source(self) -> np.ndarray:
        """Where each label is from: "given", "checked" or "model"."""
        return self._audit._rows.column(self._progress.beliefs.source)

    @property
    def estimate(self) -> NoiseEstimate:
        """How wrong the labels were as they were given. It rests on the labels alone until a round is answered."""
        return self._progress.estimate

    @property
    def remaining(self) -> float:
        """The share of `labels` that is still wrong. Until a round is answered it is only the model's guess."""
        return self._progress.remaining.value

    @property
    def remaining_interval(self) -> np.ndarray:
        """The low and high ends of `remaining`. They allow for slips, unless the checkers are taken as right."""
        return self._progress.remaining.ends

    @property
    def next_looks_fix(self) -> float:
        """The number of labels that the next 50 looks are expected to fix. It is the model's forecast."""
        return self._progress.next_looks_fix

    @property
    def worth_continuing(self) -> bool:
        """False once fewer than one look in twenty is expected to fix a label. It is true for the first 50 answers."""
        return self._progress.worth_continuing

    @property
    def waiting(self) -> np.ndarray:
        """The rows that still wait for a first or a second look, in the order to answer them."""
        looks = self._all_looks
        planned = [] if self._plan is None else [row for row in self._plan.rows.tolist() if row not in looks.outcomes]
        return pd.unique(np.array([*planned, *(ask.position for ask in open_asks(self._pool, looks))], dtype=int))

    @property
    def answers(self) -> pd.DataFrame:
        """A line for each answer that has not been replaced or withdrawn, by row and then oldest first.

        It has the `row`, the `checker`, which `look` of theirs it was, from 0, the `answer`, and whether that is
        `final`. Then come the `outcome` of all the row's answers, its `probability`, and whether the row is
        `disputed`: its answers differ, or its label stands against one, and no final answer has settled it.
        """
        return answers_frame(self._progress)

    @property
    def checkers(self) -> pd.DataFrame:
        """For each checker: the `answers` that were not "?", and their `accuracy` with its `low` and `high` ends."""
        return self._progress.checkers.copy()

    def _codes(self, true_labels: Any, rows: int) -> np.ndarray:
        labels = [true_labels] if np.ndim(true_labels) == 0 else true_labels
        return answer_codes(per_row("true_labels", labels, rows), self.classes, _IF_MISSING)

    # A review whose looks are kept elsewhere, as in an audit folder, overrides the next four.

    @property
    def _looks(self) -> Looks:
        return self._log

    def _add_asks(self, new: Sequence[Ask], *, after: int) -> bool:
        """Add them if the log has just `after` asks, and say whether it had."""
        self._log += Looks(asks=tuple(new))
        return True

    def _add_answers(self, new: Sequence[Answer]) -> None:
        self._log += Looks(answers=tuple(new))

    def _keep_class(self, name: Any) -> None:
        """Record an added class, to pass to `_widen` when the review is opened again."""

    def _widen(self, names: Sequence[Any]) -> None:
        """Take in those of these classes that are new. The codes of the others move."""
        widening = Widening.of(self.classes, names)
        if not widening.is_new.any():
            return
        self._plan = None if self._plan is None else self._plan._widened(widening)
        self._audit = widening.estimate(self._audit) if self._plan is None else self._plan.estimate
        rows = widening.block(self._pool.rows)
        self._pool = replace(self._pool, rows=rows, classes=widening.classes, trusted=self._audit.trusted)
        self._log = widening.looks(self._log)
        self._fitted = None

    @property
    def _all_looks(self) -> Looks:
        return self._after_earlier(self._looks)

    def _after_earlier(self, looks: Looks) -> Looks:
        return self._audit._looks + looks if self._plan is None else self._plan._with_sample(looks, self._version)

    @property
    def _progress(self) -> Progress:
        """Refitted only when it is needed, so that answers may come one at a time. No ask changes it by itself."""
        looks = self._all_looks
        if self._fitted is None or self._fitted.looks.standing != looks.standing:
            self._fitted = Progress(self._audit, self._pool, looks, brief=self._brief)
        return self._fitted

    def _ask(self, size: int, progress: Progress, checker: str | None = None) -> np.ndarray:
        while True:  # another process may ask at the same moment, and each draw must know of all before it
            own = self._looks
            new = next_asks(
                progress,
                self._after_earlier(own),
                size=size,
                seed=self._seed,
                budget=self._budget,
                version=self._version,
                checker=checker,
            )
            if self._add_asks(new, after=len(own.asks)):
                return np.array([ask.position for ask in new if ask.purpose != "known"], dtype=int)

    def _as_estimate(self) -> NoiseEstimate:
        return self.estimate

    def _summary(self) -> Summary:
        progress = self._progress
        found = progress.estimate
        if (self._brief.goal == "measure" and found.check is not None) or self._brief.earlier is not None:
            return self._measured_summary()
        lead = "No row that was drawn at random has an answer yet, so it is not known how many labels are wrong."
        notes = [progress.outlook]
        if found.check is not None:
            left = left_sentence(found, progress.remaining)
            lead = f"As given: {headline(found)} With {progress.answered:,} of the rows checked: {left}"
            notes.append(answers_footing(found))
        rows = progress.pool.rows
        table = source_table(rows.column(progress.beliefs.source), progress.labels != rows.given)
        return Summary(headline=lead, tables=[table], notes=notes, warnings=found.warnings)


def answers_frame(progress: Progress) -> pd.DataFrame:
    """See `Review.answers`."""
    answers = [answer for _, own in sorted(progress.looks.standing.items()) for answer in own]
    frame = pd.DataFrame(
        {
            "row": np.array([answer.position for answer in answers], dtype=int),
            "checker": pd.Series([answer.checker for answer in answers], dtype=object),
            "look": np.array([answer.look for answer in answers], dtype=int),
        }
    )
    codes = np.array([answer.code for answer in answers], dtype=int)
    is_final = np.array([answer.authority == "final" for answer in answers], dtype=bool)
    rows = progress.pool.rows[progress.pool.index_of(frame["row"].to_numpy())]
    beliefs = progress.beliefs
    outcomes = np.where(beliefs.answers_of(rows) == UNSURE, UNSURE, beliefs.outcomes(rows))
    names = pd.Series({UNSURE: "?", **dict(enumerate([*progress.pool.classes.tolist(), "other"]))}, dtype=object)
    probability = beliefs.posterior(rows)[np.arange(len(rows)), outcomes].clip(0, 1)
    is_against = (codes >= 0) & (codes != outcomes)
    return frame.assign(
        answer=names[codes].reset_index(drop=True),
        final=is_final,
        outcome=names[outcomes].reset_index(drop=True),
        probability=np.where(outcomes >= 0, probability, np.nan),
        disputed=np.isin(rows.position, np.setdiff1d(rows.position[is_against], rows.position[is_final])),
    )


def source_table(source: np.ndarray, is_changed: np.ndarray) -> pd.DataFrame:
    """The rows by the source of their labels, and how many of each were changed."""
    names = ["given", "checked", "model"]
    columns = {
        "rows": [f"{np.count_nonzero(source == name):,}" for name in names],
        "changed": [f"{np.count_nonzero(is_changed[source == name]):,}" for name in names],
    }
    return pd.DataFrame(columns, index=pd.Index(names, name="source"))


def _positions(rows: Any, count: int) -> np.ndarray:
    positions = np.atleast_1d(rows)
    if positions.ndim != 1 or (positions.size > 0 and positions.dtype.kind not in "iu"):
        raise InputError("rows must be positions, as ask() gives them. For a mask, use np.flatnonzero(mask).")
    outside = (positions < 0) | (positions >= count)
    if outside.any():
        raise InputError(
            f"The table has {count:,} rows, so there is none at ", Position(int(positions[outside][0])), "."
        )
    return positions.astype(int)
