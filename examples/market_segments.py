"""Segments of synthetic customers: their number, and the features that distinguish them."""

import matplotlib.pyplot as plt
import numpy as np

from pykmeans import choose_k, plot

column_names = ["visits a year", "basket", "share online", "returns", "years with us"]
segments = {  # The number of customers, and the median of each column.
    "regulars": (500, [45, 25, 0.1, 1, 8]),
    "weekly shop": (300, [30, 120, 0.2, 2, 5]),
    "online": (250, [10, 60, 0.7, 9, 2]),
    "passers-by": (150, [2, 20, 0.1, 0.5, 1]),
}
rng = np.random.default_rng(0)
customers = np.vstack(
    [rng.lognormal(np.log(medians), 0.3, (count, 5)) for count, medians in segments.values()]
)

# The values differ by factors, so take logarithms. Standardizing weights all columns equally.
X = np.log(customers)
X = (X - X.mean(axis=0)) / X.std(axis=0)
choice = choose_k(X, range(1, 9), random_state=0)
print(choice)

figure, panels = plt.subplots(1, 3, figsize=(12, 3.5), layout="constrained")
plot.elbow(choice, ax=panels[0])
plot.silhouette(X, choice.model, ax=panels[1])
plot.profile(X, choice.model, names=column_names, ax=panels[2])
figure.savefig("market_segments.png", dpi=75)
