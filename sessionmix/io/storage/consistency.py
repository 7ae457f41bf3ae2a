"""Whether an object's arrays fit together. Kernels check no bounds, so these checks must.

Each function takes fields whose types and named axes are known to be right, and inner objects that
have passed their own check.
"""

from typing import Any

import numpy as np
from scipy import sparse

from sessionmix.io.storage.kinds import Array, Fields, expect
from sessionmix.profiles.rows import MAX_ENTRIES

_PAGES = Array("page", "pages")


def check_rows(offsets: np.ndarray, columns: np.ndarray, n_rows: int, n_columns: int) -> None:
    """Check the indices of a sparse matrix."""
    expect(0 <= n_columns <= MAX_ENTRIES, f"a matrix declares {n_columns:,} columns")
    expect(
        len(offsets) == n_rows + 1 and _rises(offsets, len(columns)),
        "a matrix's rows do not match its entries",
    )
    is_inside = not len(columns) or columns.view(f"u{columns.itemsize}").max() < n_columns
    expect(is_inside, "a matrix has an entry outside its columns")


def _rises(offsets: np.ndarray, last: int) -> Any:
    return offsets[0] == 0 and offsets[-1] == last and (offsets[1:] >= offsets[:-1]).all()


def _check_pages(pages: np.ndarray) -> None:
    labels = pages.tolist()
    expect(set(map(type, labels)) == {str if pages.dtype == object else int}, "pages are missing")
    expect(len(set(labels)) == len(labels), "a page is listed twice")


def check_alphabet(fields: Fields) -> None:
    states, order = fields["states"], int(fields["order"])
    _check_pages(states)
    fits_in_keys = 1 <= order < 64 and (len(states) + 2) ** (order + 1) < 2**63
    expect(fits_in_keys, f"a chain declares the order {order}")


def check_chains(fields: Fields) -> None:
    """The keys must be a whole trie, and the log table must have a row for all that they name."""
    alphabet, keys, log_table = fields["alphabet"], fields["keys"], fields["log_table"]
    base, n_histories = alphabet.base, alphabet.n_histories
    expect(
        len(keys) >= base
        and (keys[0], keys[base - 1]) == (0, base - 1)
        and keys[-1] < n_histories * base
        and (keys[1:] > keys[:-1]).all(),
        "a chain's steps are out of order or out of range",
    )
    expect((keys[1:] // base * base != keys[1:]).all(), "a chain has a step to no page")
    for length in range(2, alphabet.order + 1):
        power = base**length
        first, start, stop = keys.searchsorted([power // base, power, power * base])
        longer, shorter = keys[start:stop], keys[first:start]
        is_whole = _are_among(longer // base, shorter) and _are_among(longer % power, shorter)
        expect(is_whole, "a chain has a long step without its shorter parts")
    n_rows = len(keys) + keys.searchsorted(n_histories) + 1
    expect(len(log_table) == n_rows and log_table.size, "a chain's table does not match its steps")
    expect(log_table.max() < np.inf, "a chain has a probability that is not a number")


def _are_among(keys: np.ndarray, known: np.ndarray) -> Any:
    # Far quicker than np.isin, because the keys come in sorted runs.
    return (np.append(known, -1)[known.searchsorted(keys)] == keys).all()


def check_markov_fit(fields: Fields) -> None:
    chains = fields["chains"]
    expect(
        fields["counts"].shape == (len(chains.keys), chains.log_table.shape[1])
        and len(fields["tilt"]) == chains.alphabet.base,
        "a mixture's counts do not match its chains",
    )


def check_mixture(fields: Fields) -> None:
    chains = fields["_fit"].chains
    expect(
        len(fields["weights_"]) == chains.log_table.shape[1]
        and len(fields["states_"]) == len(chains.alphabet.states),
        "a mixture's weights or pages do not match its chains",
    )


def check_site(fields: Fields) -> None:
    pages, content, links = fields["pages"], fields["content"], fields["link_matrix"]
    _check_pages(pages)
    matrices = list(fields["features"].values())
    expect((content is None) == (fields["words"] is None), "a site has text or words, not both")
    if content is not None:
        weights, words = fields["words"]
        expect(len(content) == len(pages), "a site's texts do not match its pages")
        expect(words.shape == weights.shape[1:], "a site's words do not match their weights")
        matrices.append(weights)
    expect(
        all(type(rows) is sparse.csr_array and rows.shape[0] == len(pages) for rows in matrices)
        and (links is None or links.shape == (len(pages), len(pages))),
        "a site's vectors do not match its pages",
    )


def check_basis(fields: Fields) -> None:
    (offsets, columns, _), bounds = fields["vectors"], fields["feature_offsets"]
    n_modalities = len(fields["weights"])
    expect(
        0 < n_modalities == len(bounds) - 1 and _rises(bounds, bounds[-1]),
        "the modalities do not match their features",
    )
    n_pages = (len(offsets) - 1) // n_modalities
    expect(n_pages > 0, "the modalities have no pages")
    check_rows(offsets, columns, n_pages * n_modalities, int(bounds[-1]))
    if fields["is_identity"]:
        expect(bounds.tolist() == [0, n_pages], "the pages are not their own features")


def check_space(fields: Fields) -> None:
    basis, weighting, vocabularies = fields["basis"], fields["weighting"], fields["vocabularies"]
    expect(len(fields["pages"]) == basis.n_pages, "the pages do not match their vectors")
    if weighting is not None:
        lengths = {len(weighting.idf), len(weighting.median_times)}
        expect(lengths <= {0, basis.n_pages}, "the pages do not match their weights")
    expect(
        all(_PAGES.admits(names, {}) for names in vocabularies.values())
        and list(map(len, vocabularies.values())) == np.diff(basis.feature_offsets).tolist(),
        "the features do not match their names",
    )


def check_vectorizer(fields: Fields) -> None:
    space = fields["_space"]
    is_named = list(fields["modality_weights_"]) == list(space.vocabularies)
    expect(is_named, "the modalities do not match their weights")
    if space.weighting is None:  # nothing else keeps a wider matrix from the kernels
        expect(fields.get("n_features_in_") == len(space.pages), "the columns are not the pages")


def check_tree(fields: Fields) -> None:
    """Split ``j`` must make the nodes ``2j + 1`` and ``2j + 2`` out of an earlier node."""
    children, order, label = fields["children"], fields["split_order"], fields["label"]
    is_leaf, nodes = order == -1, np.arange(len(order))
    split = order.argsort()[len(order) // 2 + 1 :]
    expect(
        len(order) == 2 * is_leaf.sum() - 1
        and np.array_equal(split, fields["parent"][1::2])
        and np.array_equal(split, fields["parent"][2::2])
        and np.array_equal(order[split], nodes[: len(split)])
        and np.array_equal(children[split], nodes[1:].reshape(-1, 2))
        and (split < nodes[1::2]).all()
        and (children[is_leaf] == -1).all()
        and np.array_equal(np.sort(label[is_leaf]), nodes[: len(split) + 1])
        and (label[split] == -1).all(),
        "the clusters do not form a tree",
    )


def check_kmeans(fields: Fields) -> None:
    check_vectorizer(fields)
    basis, rule, children = fields["_space"].basis, fields["_rule"], fields["tree_"].children
    shape, n_leaves = (len(basis.weights), basis.n_pages), len(children) // 2 + 1
    expect(
        np.array_equal(rule.children, children)
        and fields["n_clusters_"] == fields["_n_features_out"] == n_leaves
        and rule.directions.shape == (n_leaves - 1, *shape)
        and fields["_grown_sums"].shape == (len(children), *shape)
        and (rule.affinities is None or rule.affinities.shape == (shape[0] * shape[1], n_leaves)),
        "the centroids do not match the tree and the pages",
    )
