"""GlobalKMeans against breathing k-means (`bkmeans`) on large real data, both with all defaults.

Each inertia is relative to that of one default KMeans fit.
"""

import argparse
from functools import partial

from bkmeans import BKMeans
from costs import compute_inertia
from environment import describe_cpu, restart_without_blas_overrides
from markdown_table import print_header, print_row
from timing import time_call
from workloads import WORKLOADS

from pykmeans import GlobalKMeans, KMeans


def main() -> None:
    restart_without_blas_overrides()
    parser = argparse.ArgumentParser(description=__doc__)
    default_names = ["pixels", "patch16-k8", "patch16-k100", "emb384-k16"]
    parser.add_argument("workloads", nargs="*", choices=WORKLOADS, default=default_names)
    names = parser.parse_args().workloads
    print(describe_cpu())
    print_header(["workload"], ["GlobalKMeans", "inertia", "bkmeans", "inertia"])
    for name in names:
        load_rows, k = WORKLOADS[name]
        baseline, cells = KMeans(k, random_state=0).fit(X := load_rows()).inertia_, []
        for estimator in (GlobalKMeans, BKMeans):
            model = estimator(n_clusters=k, random_state=0)
            seconds = time_call(partial(model.fit, X)).seconds
            inertia = compute_inertia(X, model.cluster_centers_)
            cells += [f"{seconds:.3g} s", f"{inertia / baseline - 1:+.2%}"]
        print_row(name, *cells)


if __name__ == "__main__":
    main()
