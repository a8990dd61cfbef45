import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config

from lasserre.common import as_array, parallel_map, spawn_seeds


def test_missing_values_of_every_kind_are_named():
    for values in ([1, np.nan], pd.Series([1, None], dtype="Int64"), np.ma.masked_equal([1, 2], 2)):
        with pytest.raises(ValueError, match="y holds NaN at index 1"):
            as_array(values, "y")


def test_a_batch_gives_the_same_answer_on_a_dask_cluster():
    from dask.distributed import Client

    import highdim

    def run(seed):
        rng = np.random.default_rng(seed)
        return highdim.basis_pursuit(rng.normal(size=(5, 12)), rng.normal(size=5)).coef

    seeds = spawn_seeds(0, 6)
    alone = parallel_map(run, seeds, n_jobs=None, description="")
    with Client(processes=False, n_workers=2, dashboard_address=None), parallel_config("dask"):
        shared = parallel_map(run, seeds, n_jobs=2, description="")
    assert np.array_equal(alone, shared)
