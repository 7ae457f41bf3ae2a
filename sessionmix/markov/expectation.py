"""The E-step: weigh each session's components, and add its counts to theirs.

Tables have a row per trie node and a column per component, padded to whole lanes. A *log table*
holds each gram's log-probability, and in its root row the log of the mixture's weights.
"""

from collections.abc import Callable
from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np

from sessionmix._compute.jit import kernel
from sessionmix._compute.partitions import balanced_ranges
from sessionmix._compute.threads import effective_threads, thread_map
from sessionmix._compute.vectors import (
    LANES,
    exp,
    is_positive,
    lane_max,
    lane_sum,
    lane_table,
    load,
    log,
    maximum,
    multiply_add,
    prefetch,
    splat,
    store,
)
from sessionmix.markov.counting import ByGram, GramCounts, transpose_counts

ABSENT = -1e300
"""The log-weight of a padding column."""

_CACHED_CELLS = 2**16  # a larger table does not stay in a core's own cache
_TILE = 32  # rows whose posteriors are held at once, in the nearest cache
_ROW_COST = 10  # a row's softmax takes about as long as this many entries
_MIN_BLOCK_WORK = 400_000  # in entries times columns; less does not repay waking a thread
_MAX_BLOCKS = 32
_LONG_ROW, _NEGLIGIBLE = 16, 1e-25  # skipping such posteriors repays the test on such rows
_PREFETCH_DISTANCE = np.uint64(128)


class Statistics(NamedTuple):
    """What one pass learns: expected gram counts per component, and the log-likelihood."""

    counts: np.ndarray
    log_likelihood: float


class Terms(NamedTuple):
    """Rows laid out as in ``GramCounts``, with the tables that score them."""

    starts: np.ndarray
    nodes: np.ndarray
    repeats: np.ndarray
    log_table: np.ndarray
    log_weights: np.ndarray

    def posteriors(self) -> np.ndarray:
        """Return each row's posteriors, padded."""
        return self._filled_by(_fill_posteriors)[0]

    def log_likelihoods(self) -> np.ndarray:
        return self._filled_by(_fill_posteriors)[1][0, :-LANES]

    def labels(self) -> np.ndarray:
        """Return each row's likeliest component, the first of equals."""
        joint, evidence = self._filled_by(_fill_joint)
        labels = np.empty(len(joint), dtype=np.intp)
        _find_highest(joint, evidence, np.arange(float(joint.shape[1]))[None], labels)
        return labels

    def _filled_by(self, fill: Callable[..., None]) -> tuple[np.ndarray, np.ndarray]:
        starts, nodes, repeats, log_table, log_weights = self
        n_rows = len(starts) - 1
        table, evidence = np.empty((n_rows, log_table.shape[1])), np.zeros((2, n_rows + LANES))
        fill(starts, nodes, repeats, 0, n_rows, log_table, log_weights, table, evidence)
        return table, evidence


def transpose_if_sparse(rows: GramCounts) -> ByGram | None:
    """Prepare the E-step by gram, which is quicker with many grams, and more of them than rows."""
    is_sparse = len(rows.keys) > max(rows.n_rows, _CACHED_CELLS // LANES)
    return transpose_counts(rows) if is_sparse and rows.n_rows else None


def expect(
    rows: GramCounts, by_gram: ByGram | None, log_table: np.ndarray, n_threads: int | None
) -> Statistics:
    """Run the E-step, in blocks that depend on the data alone."""
    if by_gram is None:
        return _expect_by_row(rows, log_table, n_threads)
    width = log_table.shape[1]
    posteriors, counts = (
        lane_table(rows.n_rows, width, None),
        lane_table(len(rows.keys), width, None),
    )

    def weigh(block: tuple[int, int]) -> float:
        first, stop = block
        evidence = np.zeros((2, stop - first + LANES))
        _fill_posteriors(*rows[:3], first, stop, log_table, log_table, posteriors[first:], evidence)
        return float((evidence[0, : stop - first] * rows.weights[first:stop]).sum())

    n_blocks = min(len(rows.nodes) * width // _MIN_BLOCK_WORK, _MAX_BLOCKS // 2)
    log_likelihoods = thread_map(weigh, _cut_blocks(rows.starts, n_blocks), n_threads)
    runs = _cut_blocks(by_gram.starts, n_blocks)
    thread_map(lambda run: _collect(*by_gram, *run, posteriors, counts), runs, n_threads)
    return Statistics(counts, reduce(add, log_likelihoods))


def _expect_by_row(rows: GramCounts, log_table: np.ndarray, n_threads: int | None) -> Statistics:
    """Hold only a few rows' posteriors at a time, and give each block a table of its own."""
    n_nodes, width = len(rows.keys), log_table.shape[1]

    def run(block: tuple[int, int], counts: np.ndarray | None = None) -> Statistics:
        counts = lane_table(n_nodes, width, None) if counts is None else counts
        counts.fill(0.0)
        tile, evidence = np.empty((_TILE, width)), np.zeros((2, _TILE))
        total = _accumulate(*rows[:4], *block, log_table, tile, evidence, counts)
        return Statistics(counts, total)

    # Each block fills a table of its own, so it needs many more entries than that has rows.
    n_entries = len(rows.nodes) + _ROW_COST * rows.n_rows
    n_blocks = min(n_entries * width // _MIN_BLOCK_WORK, max(2, n_entries // (16 * n_nodes)))
    if n_blocks < 2:
        return run((0, rows.n_rows))
    blocks = _cut_blocks(rows.starts, min(1 << n_blocks.bit_length() - 1, _MAX_BLOCKS))
    if effective_threads(n_threads) == 1:  # the same sums, in two tables rather than many
        (counts, log_likelihood), spare = run(blocks[0]), lane_table(n_nodes, width, None)
        for block in blocks[1:]:
            log_likelihood += run(block, spare).log_likelihood
            counts += spare
        return Statistics(counts, log_likelihood)
    tables, log_likelihoods = zip(*thread_map(run, blocks, n_threads), strict=True)

    def add_up(part: slice) -> None:
        for table in tables[1:]:
            tables[0][part] += table[part]

    size = _CACHED_CELLS * 4 // width
    thread_map(add_up, [slice(first, first + size) for first in range(0, n_nodes, size)], n_threads)
    return Statistics(tables[0], reduce(add, log_likelihoods))


def summarize_rows(
    rows: GramCounts,
    log_table: np.ndarray,
    log_weights: np.ndarray,
    summarize: Callable[[Terms], np.ndarray],
    n_threads: int | None,
) -> np.ndarray:
    """Return what ``summarize`` makes of every row, a block at a time."""

    def run(block: tuple[int, int]) -> np.ndarray:
        starts = rows.starts[block[0] : block[1] + 1]
        return summarize(Terms(starts, rows.nodes, rows.repeats, log_table, log_weights))

    n_blocks = (len(rows.nodes) + _ROW_COST * rows.n_rows) * log_weights.size // _MIN_BLOCK_WORK
    if n_blocks < 2:
        return run((0, rows.n_rows))
    return np.concatenate(thread_map(run, _cut_blocks(rows.starts, n_blocks), n_threads))


def log_likelihoods(rows: GramCounts, log_table: np.ndarray, n_threads: int | None) -> np.ndarray:
    """Return the log-likelihood of each row."""
    return summarize_rows(rows, log_table, log_table[:1], Terms.log_likelihoods, n_threads)


def _cut_blocks(starts: np.ndarray, n_blocks: int) -> list[tuple[int, int]]:
    n_rows = len(starts) - 1
    marks = np.append(np.arange(0, n_rows, n_rows // 1024 + 1), n_rows)
    ranges = balanced_ranges(starts[marks] + _ROW_COST * marks, n_blocks)
    return [(int(marks[first]), int(marks[stop])) for first, stop in ranges]


@kernel
def _fill_joint(
    starts: np.ndarray,
    nodes: np.ndarray,
    repeats: np.ndarray,
    first: int,
    stop: int,
    log_table: np.ndarray,
    log_weights: np.ndarray,
    joint: np.ndarray,
    evidence: np.ndarray,
) -> None:
    """Write ``joint``, and its row maxima to ``evidence[0]``, for the rows ``first:stop``.

    For row ``r``, ``joint = log_weights[0] + sum(repeats[e] * log_table[nodes[e]])``.
    """
    n_rows, width = stop - first, log_table.shape[1]
    one, two, last = np.uint64(1), np.uint64(2), np.uint64(len(nodes) - 2)
    is_large = log_table.size > _CACHED_CELLS
    for row in range(n_rows):
        begin, end = np.uint64(starts[first + row]), np.uint64(starts[first + row + 1])
        highest = splat(ABSENT)
        for lane in range(0, width, LANES):
            even, odd, entry = load(log_weights, 0, lane), splat(0.0), begin
            while entry + one < end:  # two sums, so that neither waits for the other
                if is_large:  # ask early for what comes next, or the wait dominates
                    ahead = min(entry + _PREFETCH_DISTANCE, last)
                    prefetch(log_table, nodes[ahead], lane)
                    prefetch(log_table, nodes[ahead + one], lane)
                even = multiply_add(
                    splat(repeats[entry]), load(log_table, nodes[entry], lane), even
                )
                after = entry + one
                odd = multiply_add(splat(repeats[after]), load(log_table, nodes[after], lane), odd)
                entry += two
            if entry < end:
                even = multiply_add(
                    splat(repeats[entry]), load(log_table, nodes[entry], lane), even
                )
            store(joint, row, lane, even + odd)
            highest = maximum(highest, even + odd)
        evidence[0, row] = lane_max(highest)


@kernel
def _find_highest(
    joint: np.ndarray, highest: np.ndarray, columns: np.ndarray, labels: np.ndarray
) -> None:
    """Write the first of ``columns[0]`` at which each row equals ``highest[0]``, with no branch."""
    for row in range(len(joint)):
        negated = splat(ABSENT)
        for lane in range(0, joint.shape[1], LANES):
            is_lower = is_positive(splat(highest[0, row]) - load(joint, row, lane))
            negated = maximum(negated, is_lower * splat(ABSENT) - load(columns, 0, lane))
        labels[row] = -lane_max(negated)


@kernel
def _fill_posteriors(
    starts: np.ndarray,
    nodes: np.ndarray,
    repeats: np.ndarray,
    first: int,
    stop: int,
    log_table: np.ndarray,
    log_weights: np.ndarray,
    posteriors: np.ndarray,
    evidence: np.ndarray,
) -> None:
    """Write ``softmax(joint)`` to ``posteriors`` and ``logsumexp(joint)`` to ``evidence[0]``.

    ``evidence`` has two rows of whole lanes. The stages are separate loops, so that rows overlap
    in the CPU.
    """
    n_rows, width = stop - first, log_table.shape[1]
    _fill_joint(starts, nodes, repeats, first, stop, log_table, log_weights, posteriors, evidence)
    for row in range(n_rows):
        total = splat(0.0)
        for lane in range(0, width, LANES):
            odds = exp(load(posteriors, row, lane) - splat(evidence[0, row]))
            store(posteriors, row, lane, odds)
            total += odds
        evidence[1, row] = lane_sum(total)

    for row in range(n_rows):
        scale = splat(1.0 / evidence[1, row])
        for lane in range(0, width, LANES):
            store(posteriors, row, lane, load(posteriors, row, lane) * scale)
    for row in range(0, n_rows, LANES):
        store(evidence, 0, row, load(evidence, 0, row) + log(load(evidence, 1, row)))


@kernel
def _collect(
    starts: np.ndarray,
    rows: np.ndarray,
    totals: np.ndarray,
    first: int,
    stop: int,
    posteriors: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Write ``sum(totals[e] * posteriors[rows[e]])`` for the nodes ``first:stop``."""
    last = np.uint64(len(rows) - 1)
    for node in range(first, stop):
        for lane in range(0, counts.shape[1], LANES):
            total = splat(0.0)
            for entry in range(starts[node], starts[node + 1]):
                prefetch(posteriors, rows[min(np.uint64(entry) + _PREFETCH_DISTANCE, last)], lane)
                total = multiply_add(
                    splat(totals[entry]), load(posteriors, rows[entry], lane), total
                )
            store(counts, node, lane, total)


@kernel
def _accumulate(
    starts: np.ndarray,
    nodes: np.ndarray,
    repeats: np.ndarray,
    weights: np.ndarray,
    first: int,
    stop: int,
    log_table: np.ndarray,
    tile: np.ndarray,
    evidence: np.ndarray,
    counts: np.ndarray,
) -> float:
    """Add ``weight * repeats * posterior`` to ``counts``; return the weighted log-likelihood."""
    log_likelihood, width, last = 0.0, log_table.shape[1], np.uint64(len(nodes) - 1)
    is_large = counts.size > _CACHED_CELLS
    for low in range(first, stop, len(tile)):
        high = min(low + len(tile), stop)
        _fill_posteriors(starts, nodes, repeats, low, high, log_table, log_table, tile, evidence)
        for row in range(low, high):
            log_likelihood += weights[row] * evidence[0, row - low]
            begin, end = starts[row], starts[row + 1]
            for lane in range(0, width, LANES):
                posterior = load(tile, row - low, lane)
                if end - begin > _LONG_ROW and lane_max(posterior) < _NEGLIGIBLE:
                    continue
                share = posterior * splat(weights[row])
                for entry in range(begin, end):
                    if is_large:
                        ahead = min(np.uint64(entry) + _PREFETCH_DISTANCE, last)
                        prefetch(counts, nodes[ahead], lane)
                    node = nodes[entry]
                    added = multiply_add(splat(repeats[entry]), share, load(counts, node, lane))
                    store(counts, node, lane, added)
    return log_likelihood
