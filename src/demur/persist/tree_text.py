"""A check of LightGBM's model text. LightGBM trusts the counts and indices in it, and crashes or hangs on bad ones.

Only those are checked. Unknown keys and sections pass, and what follows the trees is never handed to LightGBM.
"""

import re
from typing import NamedTuple

import numpy as np

from demur.persist.record import DamagedError
from demur.scoring.trees import END_OF_TREES

_START_OF_TREE = re.compile(r"^(?=Tree=)", re.MULTILINE)
_PER_SPLIT = ("split_feature", "threshold", "decision_type", "left_child", "right_child")
_OPTIONAL_PER_SPLIT = ("split_gain", "internal_value", "internal_weight", "internal_count")
_OPTIONAL_PER_LEAF = ("leaf_weight", "leaf_count")


class ModelShape(NamedTuple):
    columns: int
    outputs: int


def check_trees(text: str) -> None:
    """Raise DamagedError unless every count in the text is right, and every index points at something."""
    body, end, _ = text.partition(END_OF_TREES)
    if not end or "\0" in body or "\r" in body:
        raise DamagedError("a LightGBM model is incomplete")
    try:
        header, *trees = _START_OF_TREE.split(body + "\n")
        _check_header(header, trees)
        columns = shape_of(header).columns
        for tree in trees:
            _check_tree(tree, columns)
    except (KeyError, ValueError, OverflowError) as error:
        raise DamagedError("a LightGBM model does not hold together") from error


def shape_of(text: str) -> ModelShape:
    """Of a model that has passed the check."""
    header = _entries(_START_OF_TREE.split(text.partition(END_OF_TREES)[0], maxsplit=1)[0])
    return ModelShape(columns=int(header["max_feature_idx"]) + 1, outputs=int(header["num_tree_per_iteration"]))


def _check_header(text: str, trees: list[str]) -> None:
    header = _entries(text)
    columns, outputs = shape_of(text)
    _require(outputs == int(header["num_class"]) > 0)
    _require(len(trees) % outputs == 0)
    _require(len(header["feature_names"].split()) == len(header["feature_infos"].split()) == columns)
    if "tree_sizes" in header:  # LightGBM finds each tree by adding up the bytes of those before it
        sizes = _integers(header["tree_sizes"]).tolist()
        _require(len(sizes) == len(trees))
        _require(sizes[:-1] == [len(tree.encode()) for tree in trees[:-1]])


def _check_tree(text: str, columns: int) -> None:
    lines, blank_line, _ = text.partition("\n\n")
    _require(bool(blank_line))
    _require(all("=" in line for line in lines.split("\n")))
    tree = _entries(lines)
    lengths = {key: len(np.array(tree[key].split(), float)) for key in tree if _is_array(key)}
    leaves = int(tree["num_leaves"])
    category_sets = int(tree["num_cat"])
    _require(lengths["leaf_value"] == leaves > 0)
    _require(category_sets >= 0)
    _require(int(tree.get("is_linear", "0")) == 0)  # a linear tree has further indices, and demur grows none
    if leaves == 1:
        return

    splits = leaves - 1
    _require(all(lengths[key] == splits for key in _PER_SPLIT))
    _require(all(lengths.get(key, splits) == splits for key in _OPTIONAL_PER_SPLIT))
    _require(all(lengths.get(key, leaves) == leaves for key in _OPTIONAL_PER_LEAF))
    _require(_within(_integers(tree["split_feature"]), columns))

    # Leaves count down from -1. If each node but the root is a child exactly once, no path from the root can loop.
    children = np.concatenate([_integers(tree["left_child"]), _integers(tree["right_child"])])
    _require(sorted(children.tolist()) == [*range(-leaves, 0), *range(1, splits)])

    # The threshold of a split on categories is the index of a set of them.
    on_categories = _integers(tree["decision_type"]) % 2 == 1
    _require(_within(np.array(tree["threshold"].split(), float)[on_categories], category_sets))
    if category_sets:
        bounds = _integers(tree["cat_boundaries"])
        _require(len(bounds) == category_sets + 1)
        _require(bounds[0] == 0)
        _require(bounds[-1] == len(_integers(tree["cat_threshold"])))
        _require((np.diff(bounds) >= 0).all())


def _is_array(key: str) -> bool:
    return key in ("leaf_value", *_PER_SPLIT, *_OPTIONAL_PER_SPLIT, *_OPTIONAL_PER_LEAF)


def _entries(lines: str) -> dict[str, str]:
    pairs = re.findall(r"^(\w+)=(.*)$", lines, re.MULTILINE)
    _require(len(dict(pairs)) == len(pairs))
    return dict(pairs)


def _integers(text: str) -> np.ndarray:
    return np.array(text.split(), np.int64)


def _within(indices: np.ndarray, count: int) -> bool:
    return bool(((indices >= 0) & (indices < count)).all())


def _require(condition: bool | np.bool_) -> None:
    if not condition:
        raise ValueError("a count or an index is wrong")
