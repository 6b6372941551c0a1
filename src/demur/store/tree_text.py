"""A check of LightGBM's model text. LightGBM trusts the counts and indices in it, and crashes or hangs on bad ones."""

import re

import numpy as np

from demur.store.record import DamagedError

_WHOLE_TEXT = re.compile(
    r"tree\n(?P<header>(?:\w+=.*\n)+)\n(?P<trees>(?:Tree=\d+\n(?:\w+=.*\n)+\n\n)*)end of trees\n"
    r"\nfeature_importances:\n(?:.+=\d+\n)*\nparameters:\n(?:\[\w+: .*\]\n)*\n?end of parameters\n"
    r"\npandas_categorical:(?:null|\[\])\n"
)
_PER_SPLIT = ("split_feature", "split_gain", "threshold", "decision_type", "left_child", "right_child")
_PER_INNER_NODE = ("internal_value", "internal_weight", "internal_count")
_PER_LEAF = ("leaf_value", "leaf_weight", "leaf_count")


def check_trees(text: str) -> None:
    """Raises ValueError or KeyError unless the text is a whole model in which every index points at something."""
    parts = _WHOLE_TEXT.fullmatch(text) if text.isascii() and "\0" not in text and "\r" not in text else None
    if parts is None:
        raise DamagedError("a LightGBM model is incomplete")
    header, trees = _entries(parts["header"]), re.findall(r"Tree=.*?\n\n\n", parts["trees"], re.DOTALL)
    features, outputs = int(header["max_feature_idx"]) + 1, int(header["num_tree_per_iteration"])
    _require(header["tree_sizes"].split() == [str(len(tree)) for tree in trees])
    _require(outputs == int(header["num_class"]) > 0 and len(trees) % outputs == 0)
    _require(len(header["feature_names"].split()) == len(header["feature_infos"].split()) == features)
    for tree in trees:
        _check_tree({key: np.array(value.split(), float) for key, value in _entries(tree).items()}, features)


def _check_tree(tree: dict[str, np.ndarray], features: int) -> None:
    leaves, sets = int(tree["num_leaves"].item()), int(tree["num_cat"].item())
    _require(len(tree["leaf_value"]) == leaves > 0 and not tree["is_linear"].any() and sets >= 0)
    if leaves == 1:
        return
    _require(all(len(tree[key]) == leaves - 1 for key in _PER_SPLIT + _PER_INNER_NODE))
    _require(all(len(tree[key]) == leaves for key in _PER_LEAF))
    _require(_within(tree["split_feature"], features))
    # Leaves count down from -1. If each node but the root is a child exactly once, no path from the root can loop.
    children = np.sort(np.r_[tree["left_child"], tree["right_child"]])
    _require(np.array_equal(children, np.r_[-leaves:0, 1 : leaves - 1]))
    _require(_within(tree["threshold"][tree["decision_type"] % 2 == 1], sets))
    if sets:
        bounds = tree.get("cat_boundaries", np.empty(0))
        _require(len(bounds) == sets + 1 and bounds[0] == 0 and bounds[-1] == len(tree["cat_threshold"]))
        _require(bool((np.diff(bounds) >= 0).all()))


def _entries(lines: str) -> dict[str, str]:
    pairs = re.findall(r"^(\w+)=(.*)$", lines, re.MULTILINE)
    _require(len(dict(pairs)) == len(pairs))
    return dict(pairs)


def _within(indices: np.ndarray, count: int) -> bool:
    return bool(((indices >= 0) & (indices < count)).all())


def _require(condition: bool) -> None:
    if not condition:
        raise DamagedError("a LightGBM model does not hold together")
