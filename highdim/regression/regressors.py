"""The estimators as scikit-learn regressors."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from lasserre.common import Array

from .lasso import constrained_lasso, lasso, sqrt_lasso, thresholded_lasso
from .problem import Fit
from .pursuit import dantzig

SPARSE_FORMATS = ("csr", "csc")


class _SparseRegressor(RegressorMixin, BaseEstimator):
    _function: ClassVar[Callable[..., Fit]]

    def fit(self, X: Any, y: Any) -> Self:
        """Set `coef_`, `intercept_`, and `result_`, the `Fit` with its gap and tuning."""
        X, y = validate_data(self, X, y, accept_sparse=SPARSE_FORMATS, y_numeric=True)
        options = self.get_params()
        options["intercept"] = options.pop("fit_intercept")
        self.result_ = type(self)._function(X, y, **options)
        self.coef_, self.intercept_ = self.result_.coef, self.result_.intercept
        return self

    def predict(self, X: Any) -> Array:
        """`X @ coef_ + intercept_`."""
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse=SPARSE_FORMATS, reset=False)
        return X @ self.coef_ + self.intercept_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class LassoRegressor(_SparseRegressor):
    """`lasso` as a regressor. It tunes itself unless `lam` is given.

    Examples
    --------
    >>> LassoRegressor(lam=0.25).fit([[0], [2]], [1, 5]).coef_
    array([1.75])
    """

    _function = lasso

    def __init__(
        self,
        lam: float | None = None,
        *,
        sigma: float | None = None,
        fit_intercept: bool = True,
        standardize: bool | None = None,
        positive: bool = False,
    ) -> None:
        self.lam = lam
        self.sigma = sigma
        self.positive = positive
        self.fit_intercept = fit_intercept
        self.standardize = standardize


class ConstrainedLassoRegressor(_SparseRegressor):
    """`constrained_lasso` as a regressor. It tunes itself unless `radius` is given.

    Examples
    --------
    >>> ConstrainedLassoRegressor(radius=1.5).fit([[0], [2]], [1, 5]).coef_
    array([1.5])
    """

    _function = constrained_lasso

    def __init__(
        self,
        radius: float | None = None,
        *,
        sigma: float | None = None,
        fit_intercept: bool = True,
        standardize: bool | None = None,
    ) -> None:
        self.radius = radius
        self.sigma = sigma
        self.fit_intercept = fit_intercept
        self.standardize = standardize


class SqrtLassoRegressor(_SparseRegressor):
    """`sqrt_lasso` as a regressor.

    Examples
    --------
    >>> SqrtLassoRegressor(lam=0.5).fit([[0], [2]], [1, 5]).coef_
    array([2.])
    """

    _function = sqrt_lasso

    def __init__(
        self,
        lam: float | None = None,
        *,
        fit_intercept: bool = True,
        standardize: bool | None = None,
    ) -> None:
        self.lam = lam
        self.fit_intercept = fit_intercept
        self.standardize = standardize


class ThresholdedLassoRegressor(_SparseRegressor):
    """`thresholded_lasso` as a regressor. It tunes itself unless `lam` is given.

    Examples
    --------
    >>> ThresholdedLassoRegressor(lam=0.25).fit([[0], [2]], [1, 5]).coef_
    array([2.])
    """

    _function = thresholded_lasso

    def __init__(
        self,
        lam: float | None = None,
        *,
        threshold: float | None = None,
        refit: bool = True,
        sigma: float | None = None,
        fit_intercept: bool = True,
        standardize: bool | None = None,
    ) -> None:
        self.lam = lam
        self.threshold = threshold
        self.refit = refit
        self.sigma = sigma
        self.fit_intercept = fit_intercept
        self.standardize = standardize


class DantzigRegressor(_SparseRegressor):
    """`dantzig` as a regressor. It tunes itself unless `bound` is given.

    Examples
    --------
    >>> DantzigRegressor(bound=0.5).fit([[0], [2]], [1, 5]).coef_
    array([1.75])
    """

    _function = dantzig

    def __init__(
        self,
        bound: float | None = None,
        *,
        sigma: float | None = None,
        fit_intercept: bool = True,
        standardize: bool | None = None,
    ) -> None:
        self.bound = bound
        self.sigma = sigma
        self.fit_intercept = fit_intercept
        self.standardize = standardize
