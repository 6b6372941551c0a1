"""The columns that demur itself writes, wherever they turn up again. They are never features."""

import re
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

# What a clash of names adds: in demur's outputs, in a merge by pandas or Polars, or in reading a repeated header.
_RENAMED = re.compile(r"^(?:input_)+|(?:[_.]\d+|_x|_y|_right)+$")

_TELLING = {"given_label", "label_source", "suggested_label", "wrong_probability", "demur_key"}
# Users have columns with these names too, so they count only beside one that demur writes with them.
_BESIDE = {
    "wrong_probability": {"row", "position", "flagged", "suspicion", "outlier", "outlier_score", "copy_group"},
    "demur_key": {"row", "true_label"},
}


def own_columns(columns: Iterable[Any]) -> list[Any]:
    """Those that `apply`, `predict`, a check sheet or an audit's table of rows wrote, told by their names.

    >>> own_columns(["age", "flagged", "given_label_2", "label_source_2"])
    ['given_label_2', 'label_source_2']
    >>> own_columns(["row", "prediction", "abstained", "score_yes", "score_maths"])
    ['row', 'prediction', 'abstained', 'score_yes']
    """
    columns = [column for column in columns if isinstance(column, str)]
    stems = list(map(_stem, columns))
    ours = _TELLING.union(*(names for sign, names in _BESIDE.items() if sign in stems))
    probabilities = {stem for stem in stems if re.fullmatch("probability(_.+)?", stem)}
    scores = {stem for before, stem in pairwise(stems) if before == "abstained" and re.fullmatch("score(_.+)?", stem)}
    if sum(map(bool, ["prediction" in stems, "abstained" in stems, probabilities | scores])) > 1:
        ours |= {"row", "prediction", "abstained", *probabilities, *scores}
    # A table of rows puts "input_" before a user's column that has the name of one of its own.
    pairs = zip(columns, stems, strict=True)
    return [column for column, stem in pairs if stem in (_TELLING if column.startswith("input_") else ours)]


def written_by_model(table: pd.DataFrame, label: Any = None) -> np.ndarray:
    """For each row, whether `apply` put a model's guess in the column `label`.

    >>> written_by_model(pd.DataFrame({"label_source": ["model", "model"], "label_source_2": ["given", "checked"]}))
    array([ True, False])
    """
    is_written = np.zeros(len(table), dtype=bool)
    stems = {name: _stem(name) for name in own_columns(table)}
    sources = [name for name in stems if stems[name] == "label_source"]
    # A user's own column of that name may say "model" too, beside "human".
    is_ours = "given_label" in stems.values() or table[sources].isin(["given", "checked"]).any(axis=None)
    if is_ours and _stem(str(label)) != "given_label":
        for name in sources:  # the earliest first
            is_written[table[name].isin(["model"])] = True
            is_written[table[name].isin(["checked"])] = False
    return is_written


def _stem(column: str) -> str:
    return _RENAMED.sub("", column.strip().casefold())
