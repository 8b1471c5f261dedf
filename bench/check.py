"""Compares a few rows of a peer's output with attention in float64."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bench.inputs import Inputs
from bench.workload import Workload

SAMPLED_ROW_COUNT = 8


class RowIndex(NamedTuple):
    batch: int
    token: int
    head: int


def sampled_rows(workload: Workload) -> list[RowIndex]:
    """Rows spread evenly from the first of every axis to the last."""
    last = (workload.batch - 1, workload.q_length - 1, workload.q_heads - 1)
    steps = SAMPLED_ROW_COUNT - 1
    return [RowIndex(*(index * step // steps for index in last)) for step in range(steps + 1)]


def exact_row(workload: Workload, inputs: Inputs, row: RowIndex) -> NDArray[np.float64]:
    """One output row. The products are over the pools, so a long cache is never expanded."""
    kv_head = row.head // (workload.q_heads // workload.kv_heads)
    visible = (row.batch, workload.visible_keys(row.head, row.token), kv_head)

    query = inputs.q.pool[inputs.q.rows[row]].astype(np.float64)
    scores = (inputs.k.pool.astype(np.float64) @ query)[inputs.k.rows[visible]] * workload.scale
    weights = np.exp(scores - scores.max())
    pool_weights = np.bincount(inputs.v.rows[visible], weights, minlength=len(inputs.v.pool))
    return np.asarray(pool_weights @ inputs.v.pool.astype(np.float64) / weights.sum())


def worst_row_error(
    workload: Workload, inputs: Inputs, read_row: Callable[[RowIndex], NDArray[Any]]
) -> float:
    """The largest relative L2 error of a sampled row; NaN if any of them holds a NaN."""
    errors = []
    for row in sampled_rows(workload):
        exact = exact_row(workload, inputs, row)
        errors.append(np.linalg.norm(read_row(row) - exact) / np.linalg.norm(exact))
    return float(np.max(errors))
