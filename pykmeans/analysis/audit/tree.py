"""The audit of BisectingKMeans: each split is a fit of two clusters to the rows of one node."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pykmeans.analysis.audit.base import Clustering, LabelFindings, Mask
from pykmeans.analysis.audit.means import MeansAudit
from pykmeans.arrays.checks import require_finite
from pykmeans.arrays.types import Indices


class TreeAudit(MeansAudit):
    """A label must name the nearer child at each node from the root to its leaf."""

    label_kind = "leaf that the tree gives"

    def __init__(self, clustering: Clustering, model: Any) -> None:
        super().__init__(clustering, model)
        self.tree = model.tree_
        require_finite(self.tree.centers, "tree_.centers")
        self.clusters_by_node = [[cluster] for cluster in self.tree.clusters.tolist()]
        # A child has a higher index than its parent.
        for node in np.flatnonzero(self.tree.clusters < 0)[::-1]:
            left, right = (self.clusters_by_node[child] for child in self.tree.children[node])
            self.clusters_by_node[node] = left + right

    def iterate_splits(self) -> Iterator[tuple[Indices, Indices, MeansAudit]]:
        """Yield each split's two child nodes, the indices of its rows, and its audit."""
        stack = [(0, np.flatnonzero(self.labels < len(self.clusters_by_node[0])))]
        while stack:
            node, indices = stack.pop()
            children = self.tree.children[node]
            if children[0] < 0 or not self.weights[indices].any():
                continue
            sides = np.isin(self.labels[indices], self.clusters_by_node[children[1]])
            stack += [(children[0], indices[~sides]), (children[1], indices[sides])]
            rows, weights = self.rows[indices], self.weights[indices]
            split = Clustering(rows, weights, self.tree.centers[children], sides.astype(np.intp))
            yield children, indices, MeansAudit(split, self.model)

    def check_labels(self, indices: Indices, max_multiplications: float) -> LabelFindings:
        leaf_count, is_selected = len(self.clusters_by_node[0]), np.zeros(len(self.rows), bool)
        is_selected[indices] = True
        wrong, undecided = set(indices[self.labels[indices] >= leaf_count].tolist()), set[int]()
        for _, members, audit in self.iterate_splits():
            selected = np.flatnonzero(is_selected[members])
            findings = audit.check_labels(selected, max_multiplications / leaf_count)
            wrong.update(members[findings.wrong].tolist())
            undecided.update(members[findings.undecided].tolist())
        return LabelFindings(list(wrong), list(undecided - wrong))

    def find_wrong_centers(self) -> Mask:
        """Whether each center differs from its leaf's, or lies below a split that is wrong."""
        leaves = np.flatnonzero(self.tree.clusters >= 0)
        # If there are fewer than k leaves, the remaining clusters repeat the first center.
        expected = np.tile(self.tree.centers[self.tree.clusters == 0], (len(self.centers), 1))
        expected[self.tree.clusters[leaves]] = self.tree.centers[leaves]
        is_wrong: Mask = (expected != self.centers).any(axis=1)
        # A split that leaves a child without weight is discarded.
        is_wrong[: len(leaves)] |= [not len(rows) for rows in self.clustering.group_rows()][
            : len(leaves)
        ]
        if len(leaves) == 1:
            is_wrong[self.find_off_centers()] = True
        for children, _, audit in self.iterate_splits():
            for child in children[audit.find_wrong_centers()]:
                is_wrong[self.clusters_by_node[child]] = True
        return is_wrong
