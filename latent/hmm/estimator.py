"""The estimator that users hold."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import check_is_fitted

from lasserre.common import (
    Array,
    Seed,
    as_count,
    as_number,
    as_points,
    current_axes,
    one_of,
    one_thread,
    spawn_seeds,
)

from ..chains import as_probabilities, as_transitions, boundaries, floored, stationary
from ..diagnosis import report
from ..labels import columns_in_order
from . import plots, recursions
from .bases import BASES
from .binning import bin_sample
from .fitting import METHODS, TRANSITION_FLOOR, Settings, fit_model
from .inputs import as_observations, as_support
from .selection import RULES

NOT_ROUTED = {"lengths": UNUSED}
MOST_STATES = 20  # Beyond this the largest basis has too few functions per state.


class NonparametricHMM(BaseEstimator):
    """A hidden Markov model whose emission densities may have any shape.

    Observations are `(n,)`, `(n, 1)` or `(n, 2)`, in any units, and NaN marks a missing value.
    Several sequences are laid end to end, with their `lengths`. States are ordered by the mean of
    their emissions (of the first coordinate, in two dimensions).

    Parameters
    ----------
    n_states : int or "auto"
        The number of hidden states; "auto" takes the estimate of `count_states`.
    basis : "spline", "trigonometric", "histogram" or "wavelet"
        The functions in which the emission laws are expanded.
    size : "slope", "jump" or int
        The number of functions per axis, or the rule that chooses it: the slope heuristic or the
        dimension jump.
    max_size : int, optional
        The largest size that the rule tries. By default it grows with the sample.
    method : "likelihood", "least_squares" or "spectral"
        The last stage to run. The spectral estimate starts least squares, which chooses the size
        and starts the likelihood.
    support : (low, high), or one such pair per column, optional
        Known limits of the observations. The basis is then laid evenly over them; by default it
        follows the data, and densities are positive everywhere.
    max_iter, tol : int, float
        The likelihood stage stops when two iterations gain less than `tol` in log-likelihood,
        or after `max_iter` iterations.
    random_state : int, Generator or None
        Seeds the rotations of the spectral stage, and `sample`.

    Attributes
    ----------
    transmat_, startprob_ : ndarray
        The transition matrix, and the law of the first state.
    means_ : ndarray
        The mean of each emission law, `(n_states_, d)`.
    n_states_, size_ : int
        The number of states, and of basis functions per axis. When a rule chooses very few, the
        likelihood stage takes a few more and leaves the smoothing to its penalty.
    selection_ : SizeSelection or None
        How the size was chosen.
    state_count_ : StateCount
        How many states the spectrum shows.
    status_, message_ : str
        "identified", "weak" or "unidentified", and why. The last two also raise an
        `IdentifiabilityWarning`.

    Examples
    --------
    >>> import latent
    >>> from scipy.stats import beta
    >>> Q = [[0.7, 0.3], [0.4, 0.6]]
    >>> y, states = latent.sample_hmm(Q, [beta(2, 5), beta(4, 2)], 50_000, seed=0)
    >>> hmm = latent.NonparametricHMM(n_states=2, random_state=0).fit(y)
    >>> hmm.transmat_.round(1)
    array([[0.7, 0.3],
           [0.4, 0.6]])
    >>> bool((hmm.predict(y) == states).mean() > 0.85)
    True
    >>> hmm.density([0.2, 0.5, 0.8]).shape, hmm.predict_proba(y).shape, hmm.sample(5)[0].shape
    ((3, 2), (50000, 2), (5, 1))
    """

    # `lengths` has one entry per sequence, so scikit-learn must not slice and route it by row.
    __metadata_request__fit = __metadata_request__score = NOT_ROUTED
    __metadata_request__predict = __metadata_request__predict_proba = NOT_ROUTED

    def __init__(
        self,
        n_states: int | str = 2,
        *,
        basis: str = "spline",
        size: int | str = "slope",
        max_size: int | None = None,
        method: str = "likelihood",
        support: Any = None,
        max_iter: int = 200,
        tol: float = 0.02,
        random_state: Seed = 0,
    ) -> None:
        self.n_states = n_states
        self.basis = basis
        self.size = size
        self.max_size = max_size
        self.method = method
        self.support = support
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, y: Any, lengths: Any = None) -> Self:
        """Estimate the transitions and the emission densities."""
        settings = self._settings()
        columns = list(getattr(y, "columns", []))
        y = as_observations(y)
        bounds = boundaries(lengths, len(y))
        support = as_support(self.support, y)
        with one_thread():
            model = fit_model(bin_sample(y, bounds, support), settings, _rng(self.random_state))
        self._emissions = model.emissions
        # A single column cannot be mistaken for another, whatever its name.
        self._columns = columns if len(columns) == 2 else list(range(y.shape[1]))
        self.transmat_ = model.transitions
        self.startprob_ = model.start
        self.means_ = model.emissions.means()
        self.n_states_, self.n_features_in_ = self.means_.shape
        self.size_ = model.size
        self.selection_ = model.selection
        self.state_count_ = model.count
        self.status_ = model.status
        self.message_ = model.message
        report(model.status, model.message)
        return self

    def density(self, points: Any) -> Array:
        """The emission densities at the points: `(len(points), n_states_)`."""
        check_is_fitted(self)
        points = columns_in_order(points, self._columns, "points")
        return self._emissions.density(as_points(points, self.n_features_in_))

    def filter(self, y: Any, lengths: Any = None) -> Array:
        """The law of each state given the observations up to its time: `(n, n_states_)`."""
        laws = recursions.forward(*self._chain(y, lengths)[0])[1]
        laws /= np.einsum("tx->t", laws)[:, None]
        return laws

    def predict_proba(self, y: Any, lengths: Any = None) -> Array:
        """The law of each state given its whole sequence: `(n, n_states_)`."""
        symbols, bounds, table, start, Q = self._chain(y, lengths)[0]
        laws = recursions.forward(symbols, bounds, table, start, Q)[1]
        recursions.backward(symbols, bounds, table, Q, laws)
        return np.minimum(laws, 1, out=laws)

    def predict(self, y: Any, lengths: Any = None) -> Array:
        """The most likely path of states, by Viterbi's algorithm."""
        return recursions.viterbi(*self._chain(y, lengths)[0])[1]

    def decode(self, y: Any, lengths: Any = None) -> tuple[float, Array]:
        """The joint log-density of the observations and the most likely path, and that path."""
        chain, located = self._chain(y, lengths)
        value, path = recursions.viterbi(*chain)
        return float(value + self._emissions.grid.total_log_spread(*located)), path

    def score(self, y: Any, lengths: Any = None) -> float:
        """The log-likelihood of the observations, in their own units."""
        chain, located = self._chain(y, lengths)
        return float(
            recursions.forward(*chain)[0] + self._emissions.grid.total_log_spread(*located)
        )

    def score_samples(self, y: Any, lengths: Any = None) -> tuple[float, Array]:
        """`score` and `predict_proba`, as a pair."""
        return self.score(y, lengths), self.predict_proba(y, lengths)

    def sample(self, n_samples: int = 1, random_state: Seed = None) -> tuple[Array, Array]:
        """Simulate the fitted model: `(n_samples, d)` observations, and their states."""
        rng = _rng(self.random_state if random_state is None else random_state)
        states = recursions.walk(*self._laws(), as_count(n_samples, "n_samples"), rng)
        return self._emissions.draw(states, rng), states

    def get_stationary_distribution(self) -> Array:
        """The long-run share of each state."""
        return stationary(self._laws()[1])

    def plot(self, ax: Any = None) -> Any:
        """Draw the emission densities."""
        check_is_fitted(self)
        return plots.plot_emissions(self._emissions, current_axes(ax))

    def plot_states(self, y: Any, lengths: Any = None, *, ax: Any = None) -> Any:
        """Draw the smoothed probabilities of the states over time."""
        return plots.plot_states(self.predict_proba(y, lengths), current_axes(ax))

    def _settings(self) -> Settings:
        states = None
        if isinstance(self.n_states, str):
            one_of(self.n_states, "n_states, if not an integer,", ["auto"])
        elif (states := as_count(self.n_states, "n_states")) > MOST_STATES:
            raise ValueError(f"n_states must be at most {MOST_STATES}, but is {states}")
        size = self.size
        return Settings(
            states,
            one_of(self.basis, "basis", BASES),
            one_of(size, "size", RULES) if isinstance(size, str) else as_count(size, "size"),
            None if self.max_size is None else as_count(self.max_size, "max_size", at_least=2),
            one_of(self.method, "method", METHODS),
            as_count(self.max_iter, "max_iter"),
            as_number(self.tol, "tol", above=0),
        )

    def _laws(self) -> tuple[Array, Array]:
        """The start and the transitions, checked: users may assign them, as in hmmlearn."""
        check_is_fitted(self)
        start = as_probabilities(self.startprob_, "startprob_")
        Q = as_transitions(self.transmat_, "transmat_")
        if len(Q) != self.n_states_ or start.shape != (self.n_states_,):
            raise ValueError(f"transmat_ and startprob_ must be for {self.n_states_} states")
        return floored(start, TRANSITION_FLOOR / 2), floored(Q, TRANSITION_FLOOR / 2)

    def _chain(self, y: Any, lengths: Any) -> tuple[Any, tuple[Array, list[Array]]]:
        """The arguments of the recursions; then the observations and their cells."""
        start, Q = self._laws()
        grid = self._emissions.grid
        y = as_observations(columns_in_order(y, self._columns, "y"), dim=self.n_features_in_)
        if grid.outside(y).any():
            raise ValueError("y has values outside the support of the model")
        cells = grid.cells(y)
        bounds = boundaries(lengths, len(y))
        return (grid.symbols(cells), bounds, self._emissions.table, start, Q), (y, cells)


def _rng(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        random_state = int(random_state.randint(2**31))
    elif not isinstance(random_state, np.random.Generator | np.random.SeedSequence | None):
        random_state = as_count(random_state, "random_state", at_least=0)
    return np.random.default_rng(spawn_seeds(random_state, 1)[0])
