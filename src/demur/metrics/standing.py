"""What an evaluation's figures may be called. The terminal, notebooks, pages and plots all take their words here."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from demur._core.errors import Notice
from demur.noise.following import EDITED

COPIED = "prediction_is_label"
NOT_CORRECTED = "error_not_corrected"
# With any of these warnings, a correction by flip rates may be far off even if mistakes are random.
_DOUBTS = {
    "overlap",
    "no_signal",
    "unmeasured_class",
    "noise_misfit",
    "rates_not_constant",
    "nearly_independent",
    EDITED,
    COPIED,
}
_EITHER_WAY = "The truth may be well off in either direction."


@dataclass(frozen=True, kw_only=True)
class Standing:
    """How far the figures stand for those on true labels."""

    phrase: str  # follows "The figures are"
    caveat: str = ""  # a sentence that must come with a headline
    heading: str  # of a page's column of figures
    column: str = "value"  # the same in a text table, where there is less room
    gauge: str  # names the accuracy
    legend: str = "Corrected"  # names a corrected curve
    is_corrected: bool = True  # whether the values differ from the uncorrected ones
    is_true: bool = False  # whether they may be called those on true labels
    in_doubt: bool = False  # whether a warning says to go by the intervals alone


_GIVEN = Standing(
    phrase="on the given labels", heading="On the given labels", gauge="Matches labels", is_corrected=False
)
_TRUE = Standing(phrase="on true labels", heading="On true labels", gauge="Truly right", is_true=True)
_CHECKED_ELSEWHERE = Standing(
    phrase="corrected by flip rates that were checked on other rows",
    caveat="That is the truth only if those rates are constant within each class, and hold here too.",
    heading="If the checked flip rates hold here",
    column="corrected",
    gauge="Corrected",
)
_RANDOM_PART = Standing(
    phrase="corrected only for the random part of the label mistakes",
    caveat=_EITHER_WAY,
    heading="Corrected for random mistakes only",
    column="part-corrected",
    gauge="Part-corrected",
    legend="Corrected for random mistakes only",
)
_DOUBTFUL = Standing(
    phrase="corrected by flip rates that the warnings put in doubt",
    caveat=_EITHER_WAY,
    heading="Corrected, but in doubt",
    column="corrected",
    gauge="Corrected",
    legend="Corrected, but in doubt",
)
_LEFT_UNCORRECTED = Standing(
    phrase="on the given labels, since the classes overlap too much to correct for mistakes",
    caveat=f"The intervals allow only for the random part of the mistakes. {_EITHER_WAY}",
    heading="On the given labels",
    column="on given labels",
    gauge="Matches labels",
    is_corrected=False,
    in_doubt=True,
)


def standing_of(basis: str, notices: Iterable[Notice], *, random_mistakes: bool) -> Standing:
    codes = {notice.code for notice in notices}
    if basis == "given-labels":
        return _GIVEN
    if basis == "spot-check":
        return _TRUE
    if NOT_CORRECTED in codes:
        caveat = "The intervals run from no wrong labels to as many as were estimated."
        return replace(_LEFT_UNCORRECTED, caveat=caveat) if random_mistakes else _LEFT_UNCORRECTED
    if basis in ("labels", "votes") and not random_mistakes:
        words = _RANDOM_PART
    elif codes & _DOUBTS:
        words = _DOUBTFUL
    else:
        words = _CHECKED_ELSEWHERE if basis == "checked-rates" else _TRUE
    return replace(words, in_doubt=bool(codes & _DOUBTS) or "out_of_range" in codes)
