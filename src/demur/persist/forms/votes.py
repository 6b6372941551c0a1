"""The saved forms of votes."""

from typing import Any

import numpy as np

from demur._core.votes import VoteTable
from demur.noise.estimate import NoiseEstimate
from demur.noise.panel import Panel
from demur.persist.fields import Array, Codes, Count, Field, Table, declare
from demur.persist.record import Form
from demur.votes.combined import CombinedVotes

FORMS: list[Form[Any]] = [
    declare(
        "combined-votes",
        CombinedVotes,
        Field("findings", NoiseEstimate, write=lambda votes: votes.estimate, check=lambda v: v.estimate._has_votes),
    ),
    declare(
        "panel",
        Panel,
        Table(
            "table",
            VoteTable,
            Field("item_count", Count("items")),
            Field("annotators", Array("annotators")),
            Field("classes", Array("classes")),
            Field("item", Codes("votes", below="items"), check=lambda table: np.all(np.diff(table.item) >= 0)),
            Field("annotator", Codes("votes", below="annotators")),
            Field("label", Codes("votes", below="classes")),
        ),
        Field("is_slices", bool),
        Field("used_features", bool),
        Field("flip_matrices", Array("annotators classes classes")),
        Field("accuracy", Array("annotators")),
        Field("doubt", Array("annotators 2")),
        Field("closest", Codes("annotators", below="annotators", least=-1)),
    ),
]
