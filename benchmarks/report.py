"""Prints a table and draws a chart of the results that `kmeans_jobs.py --save` wrote."""

import argparse
import json
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import matplotlib.pyplot as plt
from markdown_table import print_header, print_row
from peers import ALL_JOBS

# Indexed by job, then by workload.
type Results = dict[str, dict[str, dict[str, Any]]]


def format_duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.3g} s"
    return f"{seconds * 1e3:.3g} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.0f} µs"


def format_result(result: dict[str, Any]) -> str:
    fastest_peer = min(result["peer_seconds"], key=result["peer_seconds"].get)
    return f"**{result['speedup']:.1f}×** {format_duration(result['seconds'])}, {fastest_peer}"


def list_speedups(results: Results, job: str) -> list[float]:
    return [result["speedup"] for result in results[job].values()]


def print_table(results: Results) -> None:
    print_header(["workload", *results], [])
    for workload in next(iter(results.values())):
        print_row(workload, *(format_result(results[job][workload]) for job in results))
    for name, summarize in (("geometric mean", geometric_mean), ("worst", min)):
        print_row(name, *(f"**{summarize(list_speedups(results, job)):.1f}×**" for job in results))


def draw_chart(results: Results, cpu: str, path: Path) -> None:
    options = {"sharex": True, "sharey": True, "squeeze": False, "layout": "constrained"}
    figure, (panels,) = plt.subplots(1, len(results), figsize=(11, 3.6), **options)
    for axes, job in zip(panels, results, strict=True):
        speedups = list_speedups(results, job)
        widths = [speedup - 1 for speedup in speedups]
        bars = axes.barh(list(results[job]), widths, left=1, color="#2b6cb0")
        axes.bar_label(bars, [f"{speedup:.1f}×" for speedup in speedups], padding=2, fontsize=8)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set(title=f"{job}: {geometric_mean(speedups):.1f}×", xscale="log", xlim=(0.25, 400))
        axes.set_xticks([1, 10, 100], ["1×", "10×", "100×"])
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].invert_yaxis()
    figure.supxlabel(f"Speedup over the fastest peer. {cpu}.", fontsize=10)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="the JSON file of results")
    parser.add_argument("--chart", type=Path, help="the image file to write")
    options = parser.parse_args()
    saved = json.loads(options.results.read_text())
    results = {job: saved[job] for job in ALL_JOBS if job in saved}
    print_table(results)
    if options.chart:
        draw_chart(results, saved["cpu"], options.chart)


if __name__ == "__main__":
    main()
