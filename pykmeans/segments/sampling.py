"""Samples of labeled rows in which small segments are represented."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pykmeans.arrays import scratch
from pykmeans.arrays.types import FloatArray, Indices, Weights


class StratifiedSampler:
    """Draws rows in proportion to their weight, with a minimum from each segment."""

    def __init__(
        self, labels: NDArray[Any], weights: Weights, cluster_count: int, seed: int = 0
    ) -> None:
        self.labels, self.weights, self.seed = labels, weights, seed
        self.max_weight = 1 if weights is None else weights.max()
        self.segment_weights = np.zeros(cluster_count)
        for block in scratch.iterate_blocks(labels.shape):
            block_labels = labels[block].clip(0)
            self.segment_weights += np.bincount(
                block_labels, self.read_weights(block), cluster_count
            )

    def read_weights(self, block: slice) -> FloatArray:
        """The weights of the rows `block`, scaled to at most 1. They are 0 for the label -1."""
        scaled_weights = 1.0 if self.weights is None else self.weights[block] / self.max_weight
        return (self.labels[block] >= 0) * scaled_weights

    def draw_sample(self, row_count: int, min_segment_rows: int) -> tuple[Indices, FloatArray]:
        """About `row_count` row indices, and the weight that each stands for."""
        # A lighter row is drawn with the ratio of its weight to this as its probability.
        thresholds = np.minimum(
            self.segment_weights.sum() / row_count, self.segment_weights / min_segment_rows
        ) * (len(self.labels) > row_count)
        generator, indices, sample_weights = np.random.default_rng(self.seed), [], []
        for block in scratch.iterate_blocks(self.labels.shape):
            weights, row_thresholds = self.read_weights(block), thresholds.take(self.labels[block])
            drawn = np.flatnonzero(generator.random(len(weights)) * row_thresholds < weights)
            indices.append(block.start + drawn)
            sample_weights.append(np.maximum(weights[drawn], row_thresholds[drawn]))
        return np.concatenate(indices), np.concatenate(sample_weights)
