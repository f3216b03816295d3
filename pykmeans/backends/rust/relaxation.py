"""`RelaxationKernels` on the native extension."""

import numpy as np
from numpy.typing import NDArray

from pykmeans import _native
from pykmeans.arrays.types import FloatArray, Labels
from pykmeans.backends.protocol import Cuts, Polyhedron
from pykmeans.engine import NativeCaller, resolve_thread_count


class RustRelaxationKernels:
    def __init__(self, caller: NativeCaller) -> None:
        self._caller = caller

    @property
    def thread_count(self) -> int:
        return resolve_thread_count(self._caller.n_threads)

    def create_polyhedron(self, roots: FloatArray, cuts: Cuts) -> Polyhedron:
        return _native.Polyhedron(roots, cuts)

    def separate_cuts(
        self, solution: FloatArray, roots: FloatArray, min_violation: float, max_count: int
    ) -> Cuts:
        arguments, work = (roots, min_violation, max_count), len(roots) // 8
        return self._caller.call(_native.separate_cuts, solution, *arguments, work_per_row=work)

    def stratify_rows(
        self, residuals: FloatArray, labels: Labels, order: NDArray[np.uint32], depth: int
    ) -> NDArray[np.uint32]:
        arguments = labels.astype(np.uint32), order, depth
        return self._caller.call(_native.stratify_rows, residuals, *arguments, work_per_row=depth)
