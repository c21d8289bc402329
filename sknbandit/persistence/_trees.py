"""Validation of the sklearn trees in a loaded file.

sklearn's compiled code follows a tree's node and feature indices without checking
them, so a damaged tree could crash the process. Each private function here tells
whether the indices of one kind of object are in range.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .._utils.typing import Array


def are_sound(parts: Iterable[Any]) -> bool:
    """Tell whether all indices of all trees among these objects are in range."""
    try:
        return all(
            _CHECKS[kind.__name__](part)
            for part in parts
            for kind in type(part).__mro__
            if kind.__name__ in _CHECKS and kind.__module__.startswith("sklearn.")
        )
    except (AttributeError, LookupError, TypeError, ValueError):  # a piece is missing
        return False


def _within(indices: Array, stop: int) -> bool:
    return bool(np.all((indices >= 0) & (indices < stop)))


def _is_tree(left: Array, right: Array, splits: Array) -> bool:
    """Tell whether each node but the first has one parent, which comes before it."""
    parents = np.flatnonzero(splits)
    children = np.stack([left[parents], right[parents]])
    return (
        len(splits) > 0
        and np.array_equal(np.sort(children, axis=None), np.arange(1, len(splits)))
        and bool(np.all(children > parents))
    )


def _tree(tree: Any) -> bool:
    if tree.node_count < 1 or tree.node_count != tree.capacity or not tree.value.size:
        return False
    left, right = tree.children_left, tree.children_right
    splits = (left != -1) | (right != -1)
    if not _is_tree(left, right, splits):
        return False
    depth, level = 0, np.array([0])
    while (level := level[splits[level]]).size:
        depth, level = depth + 1, np.concatenate([left[level], right[level]])
    # max_depth sets the size of the array that decision_path fills.
    return depth <= tree.max_depth < tree.node_count and _within(
        tree.feature[splits], tree.n_features
    )


def _decision_tree(model: Any) -> bool:
    return not hasattr(model, "tree_") or model.tree_.n_features == model.n_features_in_


def _ensemble(model: Any) -> bool:
    """Check an ensemble that validates its input once, on behalf of all its trees."""
    members = np.ravel(getattr(model, "estimators_", []))
    if hasattr(model, "estimators_features_"):
        widths = [len(features) for features in model.estimators_features_]
    else:
        widths = [model.n_features_in_ for _ in members]
    return [member.tree_.n_features for member in members] == widths


def _boosting(model: Any) -> bool:
    return not hasattr(model, "estimators_") or (
        model.estimators_.shape[1] == model.n_trees_per_iteration_ and _ensemble(model)
    )


def _predictor(tree: Any) -> bool:
    nodes = tree.nodes
    splits = nodes["is_leaf"] == 0
    rows = nodes["bitset_idx"][splits & (nodes["is_categorical"] != 0)]
    return _is_tree(nodes["left"], nodes["right"], splits) and all(
        bitsets.shape[1:] == (8,) and _within(rows, len(bitsets))
        for bitsets in (tree.raw_left_cat_bitsets, tree.binned_left_cat_bitsets)
    )


def _histogram_boosting(model: Any) -> bool:
    for stage in getattr(model, "_predictors", []):
        categorical = model._bin_mapper.is_categorical_
        for tree in stage:
            splits = tree.nodes[tree.nodes["is_leaf"] == 0]
            features = splits["feature_idx"]
            if not _within(features, model.n_features_in_) or not np.array_equal(
                splits["is_categorical"], categorical[features]
            ):
                return False
    return True


def _neighbors(tree: Any) -> bool:
    """Check a tree in which the children of node i are 2i + 1 and 2i + 2."""
    data, order, nodes, bounds, _, _, n_nodes, *_ = tree.__getstate__()
    return (
        np.array_equal(np.sort(order), np.arange(len(data)))
        and len(nodes) == n_nodes > 0
        and bounds.shape[1:] == (n_nodes, data.shape[1])
        and _within(2 * np.flatnonzero(nodes["is_leaf"] == 0) + 2, n_nodes)
        and _within(np.stack([nodes["idx_start"], nodes["idx_end"]]), len(data) + 1)
    )


# By name, since most of these classes are private.
_CHECKS: dict[str, Callable[[Any], bool]] = {
    "Tree": _tree,
    "BaseDecisionTree": _decision_tree,
    "BaseForest": _ensemble,
    "IsolationForest": _ensemble,
    "BaseGradientBoosting": _boosting,
    "TreePredictor": _predictor,
    "BaseHistGradientBoosting": _histogram_boosting,
    "BinaryTree32": _neighbors,
    "BinaryTree64": _neighbors,
}
