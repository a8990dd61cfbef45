import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import check_estimator

import highdim as hd
from tests.highdim.references import sparse_model


@pytest.mark.parametrize("name", [name for name in hd.__all__ if name.endswith("Regressor")])
def test_follows_scikit_learn(name):
    results = check_estimator(getattr(hd, name)(), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


def test_cross_validation():
    X, _, y = sparse_model(40, 60, 3, 0.2)
    search = GridSearchCV(hd.LassoRegressor(), {"lam": [0.05, 5]}, cv=3).fit(X, y + 4)
    assert_allclose(search.best_estimator_.coef_, hd.lasso(X, y, 0.05, intercept=True).coef)
