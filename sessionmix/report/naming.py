"""Give each cluster a short, distinct name drawn from its evidence."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from sessionmix.report.counts import ClusterCounts
from sessionmix.report.evidence import (
    PageLift,
    PageShare,
    TransitionLift,
    commonest_pages,
    distinctive_pages,
    distinctive_transitions,
)
from sessionmix.report.text import numbered_repeats, page_text, printable, shorten

N_NAMING_ITEMS = 3

_PAGE_WIDTH = 22
_SECOND_PAGE_WEIGHT = 0.35  # of the first page's weight, to be named beside it
_ORDER_WEIGHT = 3.0  # times the first page's weight, for a transition to take its place
_LENGTH_RATIO = 1.5


def default_names(counts: ClusterCounts) -> list[str]:
    """Name the clusters, gathering only the evidence that names need."""
    return name_clusters(
        counts,
        distinctive_pages(counts, N_NAMING_ITEMS),
        distinctive_transitions(counts, N_NAMING_ITEMS),
    )


def name_clusters(
    counts: ClusterCounts,
    pages: Sequence[Sequence[PageLift]],
    transitions: Sequence[Sequence[TransitionLift]],
) -> list[str]:
    """Take each cluster's plainest name; tell namesakes apart by length, then by more evidence."""
    if counts.n_clusters == 1:
        return ["All sessions"]
    entries = commonest_pages(counts, counts.entries, 1)
    options = [
        list(_options(own_pages[:N_NAMING_ITEMS], own_transitions[:N_NAMING_ITEMS], entry))
        for own_pages, own_transitions, (entry,) in zip(pages, transitions, entries, strict=True)
    ]
    mean_lengths = np.bincount(counts.cluster_of, counts.lengths) / counts.sizes
    names = [own[0] for own in options]
    for name in [name for name, uses in Counter(names).items() if uses > 1]:
        namesakes = [cluster for cluster, own in enumerate(names) if own == name]
        shortest, *_, longest = sorted(namesakes, key=mean_lengths.__getitem__)
        if mean_lengths[longest] >= _LENGTH_RATIO * mean_lengths[shortest]:
            names[shortest], names[longest] = f"{name}, short", f"{name}, long"
    taken: set[str] = set()
    for cluster, own in enumerate(options):
        if names[cluster] in taken:
            free = (name for name in own if name not in taken and name not in names)
            names[cluster] = next(free, names[cluster])
        taken.add(names[cluster])
    return numbered_repeats(names)


def is_told_by_order(pages: Sequence[PageLift], transitions: Sequence[TransitionLift]) -> bool:
    """Whether a cluster's moves say much more about it than its pages do."""
    if not (pages and transitions):
        return bool(transitions)
    move = transitions[0]
    return move.source != move.target and _weight(move) > _ORDER_WEIGHT * _weight(pages[0])


def main_pages(pages: Sequence[PageLift]) -> Sequence[PageLift]:
    """Return the most distinctive page, and the second if it comes near."""
    is_pair = len(pages) > 1 and _weight(pages[1]) >= _SECOND_PAGE_WEIGHT * _weight(pages[0])
    return pages[: 2 if is_pair else 1]


def _weight(item: PageLift | TransitionLift) -> float:
    return item.share * math.log(item.lift)


def _options(
    pages: Sequence[PageLift], transitions: Sequence[TransitionLift], entry: PageShare
) -> Iterator[str]:
    """Yield names for one cluster, the plainest first."""
    moves = [f"{_brief(move.source)} → {_brief(move.target)}" for move in transitions]
    if is_told_by_order(pages, transitions):
        yield from moves
    if pages:
        yield " + ".join(_brief(item.page) for item in main_pages(pages))
        yield from (f"{_brief(pages[0].page)} + {_brief(item.page)}" for item in pages[1:])
    yield from moves
    yield f"from {_brief(entry.page)}"


def _brief(page: Any) -> str:
    """Shorten a page; a long path is known by its last parts."""
    text = page_text(page)
    while len(text) > _PAGE_WIDTH and "/" in text.strip("/"):
        text = text.lstrip("/").partition("/")[2]
    return shorten(text, _PAGE_WIDTH, head_share=0.65)


def resolve_names(names: Any, clusters: np.ndarray, defaults: Callable[[], list[str]]) -> list[str]:
    """Return a name per cluster, from None, a name for each, or a mapping for some."""
    if names is None:
        return defaults()
    if isinstance(names, str):
        raise TypeError(f"names={names!r} is one string. Pass a list, or {{cluster: name}}.")
    labels = clusters.tolist()
    if isinstance(names, Mapping):
        for label in names:
            if label not in labels:
                raise ValueError(f"names has the cluster {label!r}, but the clusters are {labels}.")
        names = [names.get(label, name) for label, name in zip(labels, defaults(), strict=True)]
    names = [printable(str(name)) for name in names]
    if len(names) != len(labels):
        raise ValueError(
            f"names has {len(names)} names, but there are {len(labels)} clusters. Pass one for "
            "each, or {cluster: name} for some."
        )
    return names
