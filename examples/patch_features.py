"""Unsupervised features from image patches improve a linear classifier of digits."""

import matplotlib.pyplot as plt
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pykmeans import KMeansFeatures

PATCH_SIDE, CENTER_COUNT = 5, 96
digits = load_digits()
train, test = slice(900), slice(900, None)

# Each digit gives 6 × 6 patches, each normalized in brightness and contrast.
padded = np.pad(digits.images, [(0, 0), (1, 1), (1, 1)]).astype(np.float32)
windows = sliding_window_view(padded, (PATCH_SIDE, PATCH_SIDE), axis=(1, 2))
patches = windows.reshape(len(padded), 36, -1)
patches = patches - patches.mean(axis=2, keepdims=True)
patches /= np.sqrt(patches.var(axis=2, keepdims=True) + 1)
# Whitening removes the correlation of neighboring pixels, so that the centers encode shapes.
variances, eigenvectors = np.linalg.eigh(np.cov(patches[train].reshape(-1, PATCH_SIDE**2).T))
whitening = eigenvectors / np.sqrt(variances + 0.1) @ eigenvectors.T
patches = patches @ whitening.astype(np.float32)

encoder = KMeansFeatures(CENTER_COUNT, encoding="triangle", random_state=0)
encoder.fit(patches[train].reshape(-1, PATCH_SIDE**2))
encoded = encoder.transform(patches.reshape(-1, PATCH_SIDE**2))
# Sum pooling over each quadrant makes the features insensitive to small shifts.
pooled = encoded.reshape(len(padded), 2, 3, 2, 3, CENTER_COUNT).sum(axis=(2, 4))

accuracy = {}
for name, X in [("pixels", digits.data), ("triangle features", pooled.reshape(len(padded), -1))]:
    classifier = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    classifier.fit(X[train], digits.target[train])
    accuracy[name] = classifier.score(X[test], digits.target[test])
    print(f"{name}: {accuracy[name]:.1%} accuracy")

tiles = (encoder.cluster_centers_ @ np.linalg.inv(whitening)).reshape(4, -1, PATCH_SIDE, PATCH_SIDE)
tiles = np.pad(tiles, [(0, 0), (0, 0), (0, 1), (0, 1)], constant_values=np.nan)
figure, ax = plt.subplots(figsize=(10, 2.1), layout="constrained")
ax.imshow(np.block([list(row) for row in tiles]), cmap="gray")
ax.set_title(f"the {CENTER_COUNT} centers")
ax.set_axis_off()
figure.savefig("patch_features.png", dpi=85)
