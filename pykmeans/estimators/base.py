"""The one `fit` skeleton: validate, solve, warn, commit."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from pykmeans.arrays.blocks import BlockRows, is_read_by_blocks
from pykmeans.arrays.types import Centers
from pykmeans.arrays.vectors import convert_tensor
from pykmeans.backends.factory import select_backend_for_input
from pykmeans.backends.protocol import RowQuery
from pykmeans.float_mode import wrap_public_methods
from pykmeans.migrations import rename_to_current
from pykmeans.validation.feature_names import (
    FeatureNames,
    check_feature_names,
    convert_to_feature_names,
    read_feature_names,
    require_feature_count,
)
from pykmeans.validation.inputs import DENSE_INPUT, AcceptedInput, ValidatedInput, validate_input
from pykmeans.validation.parameters import validate_backend, warn_at_call_site


class Solution(NamedTuple):
    """The outcome of a fit, before it is stored in the estimator."""

    attributes: dict[str, Any]
    """The attributes to set. A value of None removes the attribute of an earlier fit."""
    warnings: Sequence[Warning] = ()
    labels: Any = None
    """For `fit_predict`, in an estimator that does not store `labels_`."""


def get_feature_attributes(count: int, names: FeatureNames) -> dict[str, Any]:
    """A dictionary of `n_features_in_` and `feature_names_in_` for the input's columns."""
    return {"n_features_in_": count, "feature_names_in_": names}


class BaseModel(BaseEstimator):  # type: ignore[misc]
    """A subclass implements `_solve`, and its `fit` calls `_fit`. Only `_commit` changes it."""

    backend: str
    n_threads: int | None
    n_features_in_: int

    def __init_subclass__(cls, **options: Any) -> None:
        """Make the public methods of pykmeans' own classes run in the default float mode."""
        super().__init_subclass__(**options)
        if cls.__module__.startswith("pykmeans."):
            wrap_public_methods(cls)

    def _get_accepted_input(self) -> AcceptedInput:
        """The formats and the value ranges that `fit` accepts."""
        return DENSE_INPUT

    def _select_backend(self, X: Any = None) -> Any:
        """The backend that computes on the input `X`. Without `X`, it is a `LocalBackend`."""
        return validate_backend(self.backend, self.n_threads)

    def _solve(self, backend: Any, data: ValidatedInput[Any]) -> Solution:
        """Validate the parameters, fit `data`, and return the fitted attributes and warnings.

        This must not modify the estimator.
        """
        raise NotImplementedError

    def _fit(
        self,
        X: Any,
        sample_weight: ArrayLike | None = None,
        solve: Callable[[Any, ValidatedInput[Any]], Solution] | None = None,
        *,
        is_update: bool = False,
    ) -> Solution:
        """Validate the input, fit it with `solve` or else `_solve`, and set the attributes.

        An exception leaves the estimator unchanged.

        With `is_update`, the fit continues an earlier one, whose columns `X` must have.
        """
        backend = self._select_backend(X)
        accepted = self._get_accepted_input()
        if is_update:
            data = self._validate_new_input(
                X, sample_weight, accepted, backend, self.n_features_in_
            )
        else:
            data = validate_input(X, sample_weight, accepted, backend)
        solution = (solve or self._solve)(backend, data)
        # Before the commit, because a warning filter may turn a warning into an exception.
        for warning in solution.warnings:
            warn_at_call_site(warning)
        features = get_feature_attributes(data.feature_count, data.feature_names)
        self._commit(solution.attributes if is_update else solution.attributes | features)
        return solution

    def _commit(self, attributes: dict[str, Any]) -> None:
        """Set `attributes`, and remove those that are None, in one uninterruptible assignment."""
        state = self.__dict__ | attributes
        for name, value in attributes.items():
            if value is None:
                del state[name]
        self.__dict__ = state

    def _require_fitted(self, attribute: str) -> None:
        """Raise NotFittedError unless the fitted `attribute` is set."""
        # `check_is_fitted` takes longer than a small prediction, so it only builds the error.
        if not hasattr(self, attribute):
            check_is_fitted(self, attribute)

    def _validate_new_input(
        self, X: Any, sample_weight: Any, accepted: AcceptedInput, backend: Any, feature_count: int
    ) -> ValidatedInput[Any]:
        """`validate_input` for a fitted model, whose columns `X` must have."""
        try:
            data = validate_input(X, sample_weight, accepted, backend)
        except ValueError:
            # Wrong columns often cause invalid values, as in a reindexed frame, so they come first.
            if hasattr(self, "feature_names_in_") and (names := read_feature_names(X)) is not None:
                check_feature_names(names, self.feature_names_in_, type(self).__name__)
            raise
        self._check_features(data, feature_count)
        return data

    def _map_rows(
        self,
        X: Any,
        query: RowQuery,
        centers: Centers,
        feature_count: int,
        accepted: AcceptedInput,
        min_block_rows: int,
    ) -> Any:
        """The result of `query` on the new rows `X`, of `feature_count` columns, and `centers`.

        Dask input gives Dask arrays. Shards, and large arrays that need a conversion, are read in
        blocks of at least `min_block_rows` rows.
        """
        backend = select_backend_for_input(X, self._select_backend())
        if not is_read_by_blocks(X := convert_tensor(X, "X")):
            data = self._validate_new_input(X, None, accepted, backend, feature_count)
            return backend.map_rows(data.rows, centers, query)
        rows = BlockRows(X, partial(backend.convert_rows, accept_sparse=False))
        names = convert_to_feature_names(rows.column_names)
        self._check_features(ValidatedInput(rows, None, names, rows.shape[1]), feature_count)
        return rows.map_blocks(lambda block: query(backend, block, centers), min_block_rows)

    def _check_features(self, data: ValidatedInput[Any], expected_count: int) -> None:
        """Raise ValueError if the column names or count of `data` differ from those of the fit."""
        model_name = type(self).__name__
        check_feature_names(
            data.feature_names, getattr(self, "feature_names_in_", None), model_name
        )
        require_feature_count(data.feature_count, expected_count, model_name)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(rename_to_current(type(self), state))
        self._migrate_state()

    def _migrate_state(self) -> None:
        """Bring the attributes that an earlier release stored up to date, after they are loaded."""
