"""The environment variables that the benchmarks run under, and a description of the CPU."""

import os
import platform
import subprocess
import sys
from pathlib import Path

# Each library's own setting. scikit-learn multiplies with OpenBLAS, its Intel extension with MKL.
AVX2_VARIABLES = {
    "PYKMEANS_ISA": "avx2",
    "OPENBLAS_CORETYPE": "Haswell",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "FAISS_OPT_LEVEL": "avx2",
    "FAISS_SIMD_LEVEL": "AVX2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}


def build_environment() -> dict[str, str]:
    """Return `os.environ` without the OpenBLAS overrides, except the one in `AVX2_VARIABLES`.

    Some systems pin OpenBLAS to a slow kernel, which would inflate the measured speedups.
    """
    overrides = {"OPENBLAS_L2_SIZE"}
    if os.environ.get("PYKMEANS_ISA") != "avx2":
        overrides.add("OPENBLAS_CORETYPE")
    return {name: value for name, value in os.environ.items() if name not in overrides}


def restart_without_blas_overrides() -> None:
    """Rerun this script under `build_environment()`, since OpenBLAS reads its variables on load."""
    if (environment := build_environment()) != dict(os.environ):
        sys.exit(subprocess.call([sys.executable, *sys.argv], env=environment))


def describe_cpu() -> str:
    """Return the CPU's model and core count."""
    path = Path("/proc/cpuinfo")
    lines = path.read_text().split("\n\n")[0].splitlines() if path.exists() else []
    entries = (line.partition(":") for line in lines)
    fields = {name.strip(): value.strip() for name, _, value in entries}
    if "model name" not in fields:
        return f"{platform.processor()}, {os.cpu_count()} cores"
    return f"{fields['model name']} (family {fields['cpu family']}), {os.cpu_count()} cores"
