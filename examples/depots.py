"""Places 20 depots among German cities. Three exist already, and a limit evens out the loads."""

from pathlib import Path

import matplotlib.pyplot as plt
import polars as pl

from pykmeans import BalancedKMeans, Segmenter, SphericalKMeans, plot

data_directory = Path(__file__).parent / "data"
cities, depots = (pl.read_csv(data_directory / name) for name in ("cities.csv", "depots.csv"))
options = {"fixed_centers": depots, "n_init": 10, "random_state": 0}
clusterers = {
    "no limit": SphericalKMeans(20, **options),
    "at most 1.25× the mean": BalancedKMeans(20, size_max="1.25x", **options),
}

max_load = {}
figure, panels = plt.subplots(1, 2, figsize=(8, 5.4), sharey=True, layout="constrained")
for ax, (name, clusterer) in zip(panels, clusterers.items(), strict=True):
    model = Segmenter(clusterer, coordinates=("lat", "lon"))
    model.fit(cities, sample_weight=cities["population"])
    summary = model.summarize(cities, sample_weight=cities["population"])
    max_load[name] = summary.shares.max() * 20
    print(f"{name}: mean distance {summary.zones.overall_mean_km:.1f} km")
    plot.clusters(cities, model, cells=False, sample_weight=cities["population"], ax=ax)
    ax.set(title=f"{name}\nlargest load: {max_load[name]:.2f}×", xlabel="", ylabel="")
figure.supxlabel("Data: GeoNames, CC BY 4.0", size="small")
figure.savefig("depots.png", dpi=80)
