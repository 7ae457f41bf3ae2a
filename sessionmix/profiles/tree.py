"""The hierarchy of clusters, as plain arrays."""

from typing import NamedTuple

import numpy as np


class ClusterTree(NamedTuple):
    """The binary tree of a fitted :class:`MultiModalBisectingKMeans`, an entry per node.

    Node 0 is the root, and split ``j`` (from 0) made the nodes ``2j + 1`` and ``2j + 2``. So a
    parent comes before its children, and the first ``2k - 1`` nodes are the tree of ``cut(k)``.

    Attributes
    ----------
    children : array of shape (n_nodes, 2)
        -1 at a leaf.
    parent : array of shape (n_nodes,)
        -1 at the root.
    depth : array of shape (n_nodes,)
        0 at the root.
    size : array of shape (n_nodes,)
        The number of training sessions in the clusters under the node.
    weight : array of shape (n_nodes,)
        Their total ``sample_weight``.
    similarity : array of shape (n_nodes,)
        The mean similarity of the node's sessions to its centroid.
    gain : array of shape (n_nodes,)
        How much the node's split raises the mean similarity over all sessions. 0 at a leaf.
    split_order : array of shape (n_nodes,)
        0 for the root, 1 for the node that was split next, and so on. -1 at a leaf.
    label : array of shape (n_nodes,)
        A leaf's cluster. -1 at other nodes.

    Examples
    --------
    >>> from sessionmix import MultiModalBisectingKMeans
    >>> sessions = [["a", "b"], ["a", "b"], ["a", "c"], ["x"]]
    >>> tree = MultiModalBisectingKMeans(3, random_state=0).fit(sessions).tree_
    >>> tree.parent, tree.size
    (array([-1,  0,  0,  1,  1]), array([4, 3, 1, 2, 1]))
    >>> tree.leaves, tree.labels_under(1)
    (array([3, 2, 4]), array([0, 2]))
    """

    children: np.ndarray
    parent: np.ndarray
    depth: np.ndarray
    size: np.ndarray
    weight: np.ndarray
    similarity: np.ndarray
    gain: np.ndarray
    split_order: np.ndarray
    label: np.ndarray

    @property
    def leaves(self) -> np.ndarray:
        """The node of each cluster, of shape (n_clusters,)."""
        return self.label.argsort()[len(self.label) // 2 :]

    def labels_under(self, node: int) -> np.ndarray:
        """Return the clusters under ``node``, from left to right."""
        labels, waiting = [], [node]
        while waiting:
            if self.label[node := waiting.pop()] >= 0:
                labels.append(self.label[node])
            else:
                waiting.extend(self.children[node, ::-1])
        return np.array(labels)


def build_tree(children: np.ndarray, worths: np.ndarray, tallies: np.ndarray) -> ClusterTree:
    """Complete a tree, given each node's total similarity to its centroid, and in
    ``tallies[:, leaf]`` the size and weight of each leaf."""
    n_nodes = len(children)
    split_order = children[:, 0] // 2
    by_order = split_order.argsort(kind="stable")
    leaves, split_nodes = by_order[: n_nodes // 2 + 1], by_order[n_nodes // 2 + 1 :].tolist()
    parent = [-1, *(node for node in split_nodes for _ in range(2))]
    depth, (size, weight) = [0] * n_nodes, tallies.tolist()
    for node in range(1, n_nodes):
        depth[node] = depth[parent[node]] + 1
    for order, node in reversed(list(enumerate(split_nodes))):
        size[node] = size[2 * order + 1] + size[2 * order + 2]
        weight[node] = weight[2 * order + 1] + weight[2 * order + 2]
    label = np.full(n_nodes, -1)
    label[leaves[(-tallies[1, leaves]).argsort(kind="stable")]] = np.arange(len(leaves))
    return ClusterTree(
        children,
        np.array(parent),
        np.array(depth),
        np.array(size, dtype=np.int64),
        np.array(weight),
        np.array([worth / (own or 1) for worth, own in zip(worths.tolist(), weight, strict=True)]),
        np.where(label < 0, worths[children].sum(axis=1) - worths, 0.0) / weight[0],
        split_order,
        label,
    )


def collapse(tree: ClusterTree, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Make leaves of ``nodes``.

    Return the nodes that remain, their children in the new numbering, and for each old node the
    new node that it is or lies under.
    """
    is_chosen = np.zeros(len(tree.parent), dtype=bool)
    is_chosen[nodes] = True
    home = np.arange(len(tree.parent))
    for node, parent in enumerate(tree.parent.tolist()):
        if node and is_chosen[home[parent]]:
            if is_chosen[node]:
                raise ValueError(
                    f"nodes has both {node} and its ancestor {home[parent]}. Pass one of them."
                )
            home[node] = home[parent]
    kept = np.unique(home)
    home = kept.searchsorted(home)
    is_leaf = is_chosen[kept] | (tree.label[kept] >= 0)
    return kept, np.where(is_leaf[:, None], -1, home[tree.children[kept]]), home
