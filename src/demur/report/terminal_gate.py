"""The verdict of `verify --fail-above`, a gate for continuous integration."""

from demur._core.printout import Paragraph
from demur._core.text import percent
from demur.noise.estimate import NoiseEstimate


def gate_verdict(found: NoiseEstimate, limit: float) -> tuple[bool, Paragraph]:
    """Whether the table's labels are shown to be wrong in at most this share of rows, and that in words."""
    if found.check is None:
        reason = "no row that was drawn at random has an answer, and labels alone cannot show that few are wrong"
        return False, Paragraph(f"Failed --fail-above: {reason}.", bold=True, aside=True)
    low, high = found.wrong_share_interval.tolist()
    figures = f"up to {percent(high)} of the table's labels may be wrong, and the limit is {percent(limit)}."
    if high <= limit:
        return True, Paragraph(f"Passed --fail-above: {figures}", bold=True, aside=True)
    advice = "More answers may narrow the interval." if low <= limit else "Correct the table, and audit it again."
    return False, Paragraph(f"Failed --fail-above: {figures} {advice}", bold=True, aside=True)
