"""A centroidal Voronoi tessellation: each site is the center of mass of its own cell."""

import matplotlib.pyplot as plt
import numpy as np

from pykmeans import KMeans

# A ring, as a fine grid of points, with a density that peaks at one point.
x, y = np.meshgrid(*[np.linspace(-1, 1, 500)] * 2)
is_inside = (np.hypot(x, y) < 1) & (np.hypot(x + 0.25, y) > 0.3)
density = 0.02 + np.exp(-9 * np.hypot(x - 0.5, y - 0.25)) * 8
points = np.column_stack([x[is_inside], y[is_inside]])
model = KMeans(150, tol=0, random_state=0).fit(points, sample_weight=density[is_inside])

cells = np.full(x.shape, -1)
cells[is_inside] = model.labels_
is_boundary = (cells != np.roll(cells, 1, axis=0)) | (cells != np.roll(cells, 1, axis=1))

figure, ax = plt.subplots(figsize=(4.5, 4.5), layout="constrained")
image_options = {"extent": (-1, 1, -1, 1), "origin": "lower"}
ax.imshow(np.where(is_inside, np.log(density), np.nan), cmap="YlOrBr", vmax=4, **image_options)
ax.imshow(np.where(is_boundary, 0, np.nan), cmap="gray", **image_options)
ax.plot(*model.cluster_centers_.T, "k.", markersize=3)
ax.set_axis_off()
figure.savefig("tessellation.png", dpi=115)
