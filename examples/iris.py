"""Lloyd's algorithm on the petals of Fisher's irises, from poor initial centers."""

import matplotlib.pyplot as plt
from sklearn.datasets import load_iris

from pykmeans import plot

petals = load_iris().data[:, 2:]
initial_centers = [[1.0, 1.0], [2.0, 0.2], [3.0, 2.0]]

figure, panels = plt.subplots(1, 3, figsize=(10, 3.2), sharey=True, layout="constrained")
for ax, iterations in zip(panels, (0, 2, None), strict=True):
    plot.steps(petals, initial_centers, iterations, ax=ax)
    ax.set(xlabel="petal length (cm)", ylabel="")
panels[0].set_ylabel("petal width (cm)")
figure.savefig("iris.png", dpi=85)
