"""A Markov chain that is observed only at random times."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import networkx as nx
import numpy as np

from lasserre.common import Array, Summary, as_array, current_axes, one_thread

from ..chains import boundaries, window_counts
from ..diagnosis import report
from ..labels import rows_as_columns
from .entries import as_mask, labels_of
from .evidence import FIT_LEVEL
from .results import draw, edge_frame
from .stochastic import commuting_chain

MOST_STATES = 300
MOST_TRANSITIONS = 5000
LARGEST_ERROR = 0.1  # A probability with a larger standard error is hardly estimated.
SINGULAR_LEVEL = 0.01
NEGLIGIBLE = 1e-9  # Smaller probabilities are rounding errors of zero, and get no edge.


@dataclass(frozen=True, repr=False, eq=False)
class ChainFit(Summary):
    """The one-step transitions of a chain that was observed at random times.

    `transmat` and its `stderr` are indexed like `states`. `observed` is the kernel of the chain as
    it was seen. `singular_value` is the smallest one of the least-squares problem: errors in
    `observed` are magnified by its inverse. `pvalue` tests that a chain on the allowed transitions
    commutes with `observed`. `status` is "identified", "weak", "unidentified" or "misfit".

    >>> import latent, numpy as np, scipy.linalg
    >>> P = np.array([[0, 0.5, 0.5], [1, 0, 0], [0.2, 0.8, 0]])
    >>> fit = latent.chain_from_counts(1e6 * scipy.linalg.expm(P - np.eye(3)), allowed=P > 0)
    >>> fit.status, round(fit.graph[2][1]["weight"], 6)
    ('identified', 0.8)
    """

    transmat: Array
    stderr: Array
    observed: Array
    states: tuple[Hashable, ...]
    singular_value: float
    pvalue: float
    status: str
    message: str

    @property
    def graph(self) -> nx.DiGraph:
        """The transitions of positive probability, with their `weight` and `stderr`."""
        graph = nx.DiGraph()
        graph.add_nodes_from(self.states)
        for i, j in np.argwhere(self.transmat > NEGLIGIBLE):
            weight = float(self.transmat[i, j])
            error = float(self.stderr[i, j])
            graph.add_edge(self.states[i], self.states[j], weight=weight, stderr=error)
        return graph

    def _summary(self) -> dict[str, Any]:
        return {
            "status": self.status,
            "transmat": self.transmat.round(4),
            "singular value": self.singular_value,
            "message": self.message,
        }

    def to_frame(self) -> Any:
        """One row per transition of positive probability."""
        return edge_frame(self.graph, ["weight", "stderr"])

    def plot(self, ax: Any = None, *, pos: Any = None) -> Any:
        """Draw the transitions; thick arrows are likely."""
        return draw(self.graph, current_axes(ax), pos)


def chain_from_random_times(
    states: Any, lengths: Any = None, *, allowed: Any = None, forbidden: Any = None
) -> ChainFit:
    """Estimate the transitions P of a chain from its states at random times.

    The numbers of steps between observations are independent, with one unknown law. The observed
    chain then has a kernel that commutes with P, and known zeros of P single it out.

    `states` are integers or other labels, and NaN or None marks a missing one. `allowed` and
    `forbidden` are ordered pairs of labels, a directed graph, a data frame with the labels on
    both axes, or a boolean matrix in their sorted order. By default every move is allowed, but
    staying in place is not.

    >>> import latent, numpy as np
    >>> P = np.array([[0, 0.5, 0.5], [1, 0, 0], [0.2, 0.8, 0]])
    >>> _, path = latent.sample_hmm(P, [lambda rng, n: np.zeros(n)] * 3, 200_000)
    >>> times = np.random.default_rng(1).poisson(1, 100_000).cumsum()
    >>> latent.chain_from_random_times(path[times], allowed=P > 0).transmat.round(1)
    array([[0. , 0.5, 0.5],
           [1. , 0. , 0. ],
           [0.2, 0.8, 0. ]])
    """
    import pandas as pd

    values = np.asarray(states, dtype=None if hasattr(states, "dtype") else object)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1 or len(values) < 2:
        raise ValueError(f"states must be a sequence of labels, but has shape {values.shape}")
    try:
        codes, labels = pd.factorize(values, sort=True)
    except TypeError:
        raise TypeError("states must hold labels that can be sorted and hashed") from None
    _refuse_large(len(labels), 0)
    codes[codes < 0] = len(labels)
    counts = window_counts(codes, boundaries(lengths, len(codes)), len(labels), (0, 1))
    return _fit(counts, labels.tolist(), allowed, forbidden)


def chain_from_counts(counts: Any, *, allowed: Any = None, forbidden: Any = None) -> ChainFit:
    """`chain_from_random_times`, from the table of how often state j was seen right after state i.

    >>> import latent
    >>> counts = [[450, 330, 220], [400, 480, 120], [250, 350, 400]]
    >>> latent.chain_from_counts(counts, allowed=[(0, 1), (0, 2), (1, 0), (2, 0), (2, 1)]).status
    'identified'
    """
    table = as_array(rows_as_columns(counts), "counts", ndim=2)
    if table.shape[0] != table.shape[1] or (table < 0).any():
        raise ValueError(f"counts must be square and nonnegative; its shape is {table.shape}")
    return _fit(table, labels_of(counts, len(table)), allowed, forbidden)


def _fit(counts: Array, labels: Sequence[Hashable], allowed: Any, forbidden: Any) -> ChainFit:
    if len(labels) < 2:
        raise ValueError("at least two different states must be observed")
    mask = ~np.eye(len(labels), dtype=bool)
    if allowed is not None:
        mask = as_mask(allowed, labels, "allowed")
    if forbidden is not None:
        mask &= ~as_mask(forbidden, labels, "forbidden")
    _refuse_large(len(labels), int(mask.sum()))
    if mask.diagonal().all():
        raise ValueError(
            "every state is allowed to stay in place, so the identity is a solution and the chain "
            "is not identifiable; forbid at least one pair (i, i)"
        )
    visits = counts.sum(axis=1)
    for empty, words in ((visits == 0, "is never left in the data"), (~mask.any(1), "has no move")):
        if empty.any():
            raise ValueError(f"state {labels[int(np.argmax(empty))]!r} {words}")
    Q = counts / visits[:, None]
    with one_thread():
        solution = commuting_chain(Q, visits, mask)
    remedy = "allow fewer transitions, or bring more data"
    status = "identified"
    message = "one chain on the allowed transitions fits"
    if solution.pvalue < FIT_LEVEL:
        status = "misfit"
        message = (
            f"no allowed chain fits (p = {solution.pvalue:.1g}): a true transition is forbidden, "
            "or the gaps between observations depend on the state"
        )
    elif solution.singular_pvalue > SINGULAR_LEVEL:
        status = "unidentified"
        message = f"the smallest singular value is at noise level, so other chains fit; {remedy}"
    elif solution.errors.max() > LARGEST_ERROR:
        status = "weak"
        message = f"standard errors reach {solution.errors.max():.2g}; {remedy}"
    report(status, message, stacklevel=4)
    numbers = solution.singular_value, solution.pvalue
    return ChainFit(solution.matrix, solution.errors, Q, tuple(labels), *numbers, status, message)


def _refuse_large(states: int, transitions: int) -> None:
    if states > MOST_STATES or transitions > MOST_TRANSITIONS:
        unknowns = transitions or states**2
        raise ValueError(
            f"{states:,} states with {unknowns:,} transitions would need about "
            f"{48e-9 * unknowns**2:.2g} GB; the limits are {MOST_STATES} and {MOST_TRANSITIONS:,}. "
            "Merge states (they are labels, not measurements), or allow fewer transitions"
        )
