"""k-means puts boundaries halfway between centers. A Gaussian mixture also fits variances."""

import matplotlib.pyplot as plt
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from pykmeans import GaussianMixture, KMeans, plot

head_and_ears = [[0.5, 0.5], [0.24, 0.76], [0.76, 0.76]]
X, true_labels = make_blobs(
    [600, 150, 150], centers=head_and_ears, cluster_std=[0.12, 0.04, 0.04], random_state=0
)
models = {
    "k-means": KMeans(3, n_init=10, random_state=0),
    "Gaussian mixture (EM)": GaussianMixture(3, random_state=0),
}

agreement = {}
figure, panels = plt.subplots(1, 2, figsize=(8, 3.8), layout="constrained")
for ax, (name, model) in zip(panels, models.items(), strict=True):
    agreement[name] = adjusted_rand_score(true_labels, model.fit(X).predict(X))
    print(f"{name}: adjusted Rand index {agreement[name]:.2f}")
    plot.clusters(X, model, names=["", ""], ax=ax).set(title=name, aspect="equal")
figure.savefig("mouse.png", dpi=85)
