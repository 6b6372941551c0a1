"""The features that an SVM gets from a table, named after the table's columns."""

from demur.scoring.columns import CategoryEncoder, NumberEncoder, TextEncoder
from demur.scoring.encoder import Encoder

_PARTS_OF_A_DATE = ("", " (time of day)", " (weekday)", " (day of the year)")


def design_names(encoder: Encoder) -> list[str]:
    """A name for each column of the design.

    >>> import pandas as pd
    >>> design_names(Encoder.fit(pd.DataFrame({"age": [31, None, 45, 52], "plan": ["a", "a", "b", "b"]})))
    ['age', 'age (missing)', 'plan = a', 'plan = b']
    """
    names: list[str] = []
    for part in encoder.parts:
        if isinstance(part, NumberEncoder):
            own = [*part.numbers, *(name + aspect for name in part.dates for aspect in _PARTS_OF_A_DATE)]
            names += [*own, *(f"{own[column]} (missing)" for column in part.scaler.gappy)]
        elif isinstance(part, CategoryEncoder):
            names += [f"{name} = {level or '(missing)'}" for name, levels in part.levels.items() for level in levels]
        elif isinstance(part, TextEncoder):
            names += [f"{part.column}: {term}" for term in part.terms[part.bag.columns]]
    return names
