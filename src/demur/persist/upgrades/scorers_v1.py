"""The scorers of format version 1, as records of version 2. The numbers here are the constants of demur 0.1.0."""

import math
from collections.abc import Sized

from demur.persist.record import Record, Upgrade


def _scaler(old: Record) -> Record:
    fields = {"median": old["median"], "step": old["step"], "mean": old["mean"], "gappy": old["gappy"], "clip": 12.0}
    return Record("scaler", fields)


def _bag(old: Record) -> Record:
    return Record("bag", {"columns": old["columns"], "idf": old["rarity"], "unit": old["unit"], "terms_for_trees": 300})


def _encoder(old: Record) -> Record:
    parts = _column_encoders(old) if old["bag"] is None else [old["bag"]]
    return Record("encoder", {"kinds": old["kinds"], "parts": tuple(parts), "length": old["length"]})


def _column_encoders(old: Record) -> list[Record]:
    kinds = old.part("kinds", dict)
    levels = old.part("levels", dict)
    vocabularies = old.part("vocabularies", dict)
    old.require(all(isinstance(kind, str) for kind in kinds.values()), "kinds")
    old.require(all(isinstance(one, Sized) for one in levels.values()), "levels")
    old.require(all(isinstance(one, Record) for one in vocabularies.values()), "vocabularies")
    numbers = tuple(name for name, kind in kinds.items() if kind == "number")
    dates = tuple(name for name, kind in kinds.items() if kind == "date")

    parts = []
    if numbers or dates:
        fields = {"numbers": numbers, "dates": dates, "date_features": "time-and-cycles", "scaler": old["scaler"]}
        parts.append(Record("number-encoder", fields))
    if levels:
        dense = not vocabularies and sum(map(len, levels.values())) <= 300
        parts.append(
            Record("category-encoder", {"levels": levels, "spelling": "folded", "dense": dense, "covered": ()})
        )
    for name, vocabulary in vocabularies.items():
        fields = {
            "column": name,
            "tokeniser": "words-pairs-pieces",
            "longest_text": 10_000,
            "terms": vocabulary["terms"],
            "bag": vocabulary["bag"],
            "weight": math.sqrt(max(4, len(numbers) + 4 * len(dates))),
        }
        parts.append(Record("text-encoder", fields))
    return parts


def _linear(old: Record) -> Record:
    return Record("linear-model", {"coef": old["coef"], "intercept": old["intercept"]})


def _trees(old: Record) -> Record:
    return Record("boosted-trees", {"models": old["models"], "start": old["start"]})


def _blend(old: Record) -> Record:
    landmarks = old.part("landmarks", Record)["points"]
    kernel = Record("kernel-model", {"landmarks": landmarks, "squared_width": 2.0, "linear": old["kernel"]})
    members = [old["linear"], kernel]
    if old["trees"] is not None:
        members.append(old["trees"])
    fields = {"encoder": old["encoder"], "members": tuple(members), "stack": old["stack"], "readings": {}}
    return Record("blend", fields)


# A "vocabulary" and a "landmarks" are taken into the record that holds them.
UPGRADES: dict[str, Upgrade] = {
    "scaler": _scaler,
    "bag": _bag,
    "encoder": _encoder,
    "linear": _linear,
    "trees": _trees,
    "blend": _blend,
}
