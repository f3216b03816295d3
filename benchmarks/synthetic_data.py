"""Generated data: Gaussian blobs, and held-out inputs that no threshold was tuned on."""

from copy import replace
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter


def make_blobs(n: int = 100_000, d: int = 32, dtype: type = np.float32) -> np.ndarray:
    """Return `n` rows of `d` columns from 200 overlapping Gaussian clusters."""
    rng = np.random.default_rng(0)
    centers = rng.normal(size=(200, d)).astype(dtype)
    return centers[rng.integers(200, size=n)] + rng.standard_normal((n, d), dtype)


def convert_to_uint8(blobs: np.ndarray) -> np.ndarray:
    """Map the values of `make_blobs` onto 0 to 255."""
    return (blobs * 25 + 128).clip(0, 255).astype(np.uint8)


@dataclass
class HeldOutInput:
    """A table and an image, generated on first use.

    The table has `n` rows in `k` clusters of uneven size and shape. Its `d` columns are
    correlated, skewed and of mixed scale.
    """

    n: int
    d: int
    k: int
    image_height: int
    is_frame: bool
    """Whether `X` is a data frame rather than an array."""

    @cached_property
    def true_labels(self) -> np.ndarray:
        weights = 1 / np.arange(1, self.k + 1)
        return np.random.default_rng(0).choice(self.k, self.n, p=weights / weights.sum())

    @cached_property
    def rows(self) -> np.ndarray:
        rng, d, labels = np.random.default_rng(1), self.d, self.true_labels
        noise = rng.standard_t(5, (self.n, d)) * rng.lognormal(0, 0.4, (self.k, d))[labels]
        points = 2.5 * rng.normal(size=(self.k, d))[labels] + noise
        points = points @ (np.eye(d) + rng.normal(size=(d, d)) / d**0.5)
        points[:, ::3] = np.exp(points[:, ::3] / 5)
        points[:, 1::5] = points[:, 1::5].round()
        return (points + 7) * rng.lognormal(1, 1, d)

    @cached_property
    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.rows, columns=[f"x{index}" for index in range(self.d)])

    @property
    def X(self) -> pd.DataFrame | np.ndarray:
        return self.frame if self.is_frame else self.rows

    @cached_property
    def image(self) -> np.ndarray:
        """Smoothed random colors, mostly dark, with pixel noise, in 8-bit RGB."""
        rng, height = np.random.default_rng(2), self.image_height
        shape = height, height * 3 // 2 + 1, 3
        smooth = gaussian_filter(rng.normal(size=shape), (height / 30, height / 30, 0.6))
        intensity = 60 * np.exp(0.6 * smooth / smooth.std()) + rng.normal(0, 3, shape)
        return intensity.clip(0, 255).astype(np.uint8)

    def limit_rows(self, max_rows: int) -> Self:
        """Return an input of at most `max_rows` rows, for a superlinear job or a slow peer."""
        return replace(self, n=min(self.n, max_rows))


HELD_OUT_INPUTS = {
    "small": HeldOutInput(n=431, d=7, k=5, image_height=61, is_frame=True),
    "large": HeldOutInput(n=150_001, d=23, k=19, image_height=1001, is_frame=False),
}
