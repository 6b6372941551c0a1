"""What a review has decided about a table's labels."""

from dataclasses import dataclass

import numpy as np

CHECKED = "checked"
MODEL = "model"


@dataclass(frozen=True, eq=False)
class Corrections:
    """Every row that a person checked, also where its label stands, or that the model relabelled.

    All other rows keep their given labels.
    """

    positions: np.ndarray  # sorted, each once
    labels: np.ndarray  # of objects: a class's name, or "other"
    sources: np.ndarray  # of objects: CHECKED or MODEL
    remaining: tuple[float, float, float] | None  # the share that is still wrong, and its low and high end
