"""The saved forms of scorers."""

from typing import Any

from demur.scoring.blend import Blend
from demur.scoring.encoder import Encoder, Scaler
from demur.scoring.smooth import Landmarks, Linear
from demur.scoring.trees import Trees
from demur.scoring.words import Bag, Vocabulary
from demur.store.record import Form, Record, Text
from demur.store.records.reflected import reflected
from demur.store.tree_text import check_trees


def _read_trees(record: Record) -> Trees:
    for model in record["models"]:
        check_trees(model)
    return Trees(record["models"], record["start"])


FORMS: list[Form[Any]] = [
    Form("trees", Trees, lambda trees: {"models": tuple(map(Text, trees.models)), "start": trees.start}, _read_trees),
    reflected("blend", Blend),
    reflected("encoder", Encoder),
    reflected("scaler", Scaler),
    reflected("bag", Bag),
    reflected("vocabulary", Vocabulary),
    reflected("linear", Linear),
    reflected("landmarks", Landmarks),
]
