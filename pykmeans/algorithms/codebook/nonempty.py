"""Makes every center of a codebook the nearest of some row, without labeling all rows.

A *witness* of a center is a row that is nearest to it. A center without one is replaced by a row,
which is its own witness.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import NoReturn

import numpy as np

from pykmeans.arrays import scratch
from pykmeans.arrays.distinct_rows import list_row_bytes
from pykmeans.arrays.labels import sort_by_label
from pykmeans.arrays.types import Centers, DenseRows, Indices, Labels
from pykmeans.backends.protocol import CodebookBackend

# Far above the rounding error of a distance.
DISTANCE_MARGIN = 1e-5
WITNESS_BLOCK_VALUES = 1 << 24


class Witnesses:
    """Searches `rows` for a witness of each center, among those that `labels` assigns to it."""

    def __init__(self, backend: CodebookBackend, rows: DenseRows, labels: Labels, k: int) -> None:
        self.backend, self.rows = backend, rows
        self.members = sort_by_label(labels)
        self.sizes = np.bincount(labels, minlength=k)
        self.first_members = self.sizes.cumsum() - self.sizes
        # By center: its witness or −1, and their distance.
        self.indices, self.distances = np.full(k, -1), np.zeros(k)

    def list_members(self, clusters: Indices, start: int, stop: int) -> tuple[Indices, Indices]:
        """The members of `clusters` that rank from `start` to before `stop`, and their clusters."""
        counts = np.clip(self.sizes[clusters], start, stop) - start
        ranks = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts) + start
        owners = np.repeat(clusters, counts)
        return self.members[self.first_members[owners] + ranks], owners

    def find_nearest(self, indices: Indices, centers: Centers) -> tuple[DenseRows, Labels]:
        """For the rows `indices`, the distance to the nearest of `centers` and its index."""
        blocks = scratch.iterate_blocks((len(indices), centers.shape[1]), WITNESS_BLOCK_VALUES)
        results = (
            self.backend.find_nearest_centers(self.rows[indices[b]], centers, 1) for b in blocks
        )
        distances, labels = zip(*results, strict=True)
        return np.concatenate(distances)[:, 0], np.concatenate(labels)[:, 0]

    def search_clusters(self, clusters: Indices, centers: Centers) -> Indices:
        """Find a witness for each of `clusters`. Returns those of which no member is one."""
        self.indices[clusters], start, stop = -1, 0, 1
        while (members := self.list_members(clusters, start, stop))[0].size:
            indices, owners = members
            distances, labels = self.find_nearest(indices, centers)
            is_witness = labels == owners
            self.indices[owners[is_witness]] = indices[is_witness]
            self.distances[owners[is_witness]] = distances[is_witness]
            clusters, start, stop = clusters[self.indices[clusters] < 0], stop, 4 * stop
        return clusters

    def find_endangered_clusters(self, new_centers: Centers) -> Indices:
        """The clusters whose witness may be as near to one of `new_centers` as to their own."""
        if not len(clusters := np.flatnonzero(self.indices >= 0)):
            return clusters
        distances, _ = self.find_nearest(self.indices[clusters], new_centers)
        smallest = float(np.finfo(distances.dtype).tiny)
        limits = self.distances[clusters] / (1 - DISTANCE_MARGIN) + smallest
        is_endangered = np.minimum(distances, np.finfo(distances.dtype).max / 2) <= limits
        return np.compress(is_endangered, clusters)


def iterate_new_rows(blocks: Iterable[DenseRows], known_rows: set[bytes]) -> Iterator[DenseRows]:
    """Yield each row of `blocks` that is not in `known_rows`, and add it to them."""
    for block in blocks:
        for part in scratch.iterate_blocks(block.shape):
            for row, key in zip(block[part], list_row_bytes(block[part]), strict=True):
                if key not in known_rows:
                    known_rows.add(key)
                    yield row


def fill_empty_clusters(
    backend: CodebookBackend,
    rows: DenseRows,
    centers: Centers,
    labels: Labels,
    iterate_all_blocks: Callable[[], Iterable[DenseRows]],
) -> None:
    """Replace, in place, each of `centers` that is the nearest of none of its `rows` by a row.

    `labels` gives each row's cluster. `iterate_all_blocks` is called only if `rows` has too few
    distinct ones. Raises ValueError if all blocks have too few.
    """
    k, keys = len(centers), list_row_bytes(centers)
    witnesses = Witnesses(backend, rows, labels, k)
    # A center that equals a row is that row's nearest, unless an earlier center does too.
    first_indices = dict(zip(keys[::-1], range(k - 1, -1, -1), strict=True))
    is_row = np.zeros(k, bool)
    singles = np.flatnonzero(witnesses.sizes == 1)
    for block in scratch.iterate_blocks((len(singles), rows.shape[1])):
        members, _ = witnesses.list_members(singles[block], 0, 1)
        is_row[
            [first_indices[key] for key in list_row_bytes(rows[members]) if key in first_indices]
        ] = True

    known_rows: set[bytes] = set()
    spare_rows: Iterator[DenseRows] = iter(())
    clusters = np.flatnonzero(~is_row)
    while len(empty_clusters := witnesses.search_clusters(clusters, centers)):
        known_rows.clear()
        known_rows.update(keys[j] for j in np.setdiff1d(np.arange(k), empty_clusters).tolist())
        for cluster in empty_clusters.tolist():
            members, _ = witnesses.list_members(np.array([cluster]), 0, len(rows))
            row = next(chain(iterate_new_rows([rows[members]], known_rows), spare_rows), None)
            if row is None:
                # A row that an earlier pass skipped may no longer be a center.
                spare_rows = iterate_new_rows(chain([rows], iterate_all_blocks()), known_rows)
                row = next(spare_rows, None)
            centers[cluster] = raise_too_few_rows(k) if row is None else row + 0
            (keys[cluster],) = list_row_bytes(centers[cluster : cluster + 1])
        clusters = witnesses.find_endangered_clusters(centers[empty_clusters])


def raise_too_few_rows(k: int) -> NoReturn:
    """Raise ValueError because X has fewer distinct rows than the k centers of a codebook."""
    raise ValueError(
        f"A codebook of k={k} distinct centers needs as many distinct rows of positive weight, "
        "or directions for the cosine, but X has fewer. Ask for fewer centers."
    )
