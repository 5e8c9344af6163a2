"""Operators whose results have shapes that depend on values, so that the host must see those."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorweb.onnx.operators.registry import operator, single
from tensorweb.ops.launch import through_host
from tensorweb.tensor import Tensor


@operator("NonZero", "dynamic")
def non_zero(x: Tensor) -> Tensor:
    return (x if x.ndim else x.reshape(1)).nonzero().t()


@operator("Compress", "dynamic")
def compress(x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    chosen = condition.nonzero().flatten()
    return x.flatten().index_select(0, chosen) if axis is None else x.index_select(axis, chosen)


@operator("Unique", "dynamic")
def unique(x: Tensor, *, axis: int | None = None, sorted: int = 1) -> tuple[Tensor, ...]:
    def describe(values: np.ndarray) -> list[np.ndarray]:
        _, firsts, inverse, counts = np.unique(values, True, True, True, axis)
        order = np.arange(len(firsts)) if sorted else np.argsort(firsts)
        parts = firsts[order], np.argsort(order)[inverse.reshape(-1)], counts[order]
        return [part.astype(np.int64) for part in parts]

    firsts, inverse, counts = through_host("Unique", describe, x)
    source = x.flatten() if axis is None else x
    return source.index_select(axis or 0, firsts), firsts, inverse, counts


@operator("NonMaxSuppression", "dynamic", reads="most overlap least_score", center_point_box=(0, 1))
def non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    most: Any = None,
    overlap: Any = None,
    least_score: Any = None,
    *,
    center_point_box: int = 0,
) -> Tensor:
    def select(boxes: np.ndarray, scores: np.ndarray) -> np.ndarray:
        first, second = boxes[..., :2], boxes[..., 2:]
        if center_point_box:
            first, second = first - second / 2, first + second / 2
        corners = np.concatenate([np.minimum(first, second), np.maximum(first, second)], -1)
        passing = scores > (-np.inf if least_score is None else single(least_score))
        chosen = []
        for batch, label in np.argwhere(passing.any(-1)):
            order = np.flatnonzero(passing[batch, label])
            order = order[np.argsort(-scores[batch, label, order], kind="stable")]
            kept = _survivors(corners[batch, order].T, single(most or 0), single(overlap or 0))
            chosen += [(batch, label, box) for box in order[kept]]
        return np.array(chosen, np.int64).reshape(-1, 3)

    return through_host("NonMaxSuppression", select, boxes, scores)


_BLOCK = 128  # boxes compared at once: numpy's calls cost more than its arithmetic on so few


def _survivors(corners: np.ndarray, most: int, overlap: float) -> list[int]:
    """Of boxes `[4, count]` from best to worst, those that no better survivor overlaps too much."""
    corners = np.ascontiguousarray(corners)
    kept: list[int] = []
    for start in range(0, corners.shape[1], _BLOCK):
        if len(kept) >= most:
            break
        block = corners[:, start : start + _BLOCK]
        free = np.flatnonzero(~_overlaps(corners[:, kept], block, overlap).any(0))
        clashes = _overlaps(block[:, free], block[:, free], overlap)
        suppressed = np.zeros(len(free), bool)
        for place, number in enumerate(free.tolist()):
            if not suppressed[place]:
                kept.append(start + number)
                suppressed |= clashes[place]
    return kept[: max(most, 0)]


def _overlaps(rows: np.ndarray, columns: np.ndarray, overlap: float) -> np.ndarray:
    first, second = rows[:, :, None], columns[:, None, :]
    sides = np.minimum(first[2:], second[2:]) - np.maximum(first[:2], second[:2])
    shared = np.maximum(sides[0], 0) * np.maximum(sides[1], 0)
    areas = [(box[2] - box[0]) * (box[3] - box[1]) for box in (first, second)]
    with np.errstate(invalid="ignore", divide="ignore"):
        return shared / (areas[0] + areas[1] - shared) > overlap
