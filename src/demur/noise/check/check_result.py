"""What a spot check found: all of it for the layers of demur, and a summary for users."""

from dataclasses import dataclass

from demur._core.errors import Notice
from demur._core.labels import UNSURE
from demur.noise.check.survey import Survey
from demur.noise.figures import Rates


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class CheckSummary:
    """What a spot check found, as `NoiseEstimate.check` gives it.

    The counts describe the sample, which favours doubtful rows and rare labels. For the share of the table that is
    wrong, read the estimate's `wrong_share`, and not `rows_wrong / rows_checked`.

    Attributes
    ----------
    rows_checked : int
        The rows that have an answer, "?" included.
    rows_wrong : int
        Those whose answer is another class than the given label, or "other".
    rows_unsure : int
        Those whose answer is "?".
    agrees : bool
        Whether the check is consistent with the labels-alone estimate, and so with flip rates that are constant
        within a class. A small check agrees with almost anything.
    rows_to_halve : int
        About how many more checked rows would halve the width of the wrong share's interval.

    Examples
    --------
    >>> import numpy as np
    >>> import demur
    >>> rng = np.random.default_rng(0)
    >>> true = (rng.random(1000) < 0.3).astype(int)
    >>> given = np.where(rng.random(1000) < 0.1, 1 - true, true)
    >>> scores = 0.1 + 0.8 * true + rng.uniform(-0.05, 0.05, 1000)
    >>> plan = demur.estimate_noise_from_scores(scores, given, random_state=0).plan_check(100, random_state=0)
    >>> check = plan.resolve(true[plan.rows]).check
    >>> check.rows_checked, check.rows_unsure, check.agrees, check.rows_to_halve
    (100, 0, True, 208)
    """

    _survey: Survey
    _rates: Rates
    agrees: bool
    rows_to_halve: int
    _flag_above: float  # a row is flagged if its chance of being wrong is higher
    _notices: tuple[Notice, ...]

    @property
    def rows_checked(self) -> int:
        """The rows that have an answer, "?" included."""
        return len(self._survey.answers)

    @property
    def rows_unsure(self) -> int:
        """Those whose answer is "?", for "cannot tell"."""
        return int((self._survey.answers == UNSURE).sum())

    @property
    def rows_wrong(self) -> int:
        """Those whose answer is another class than the given label, or "other"."""
        return int((self._survey.answers != self._survey.checked.given).sum()) - self.rows_unsure

    def __repr__(self) -> str:
        names = ("rows_checked", "rows_wrong", "rows_unsure", "agrees", "rows_to_halve")
        return f"CheckSummary({', '.join(f'{name}={getattr(self, name)}' for name in names)})"
