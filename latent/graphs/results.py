"""What the graph estimators return."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import networkx as nx
import numpy as np

from lasserre.common import Array, Summary, current_axes, safe_label


@dataclass(frozen=True, repr=False, eq=False)
class GraphFit(Summary):
    """A graph estimated from eigenspaces.

    Attributes
    ----------
    graph : networkx.Graph
        Each edge has a `weight`, its `stderr`, and their ratio `statistic`. Weights are known only
        up to a common factor: their mean absolute value is 1, and their sum is not negative.
    status, message : str
        "identified", "weak", "unidentified" or "misfit", and why. All but the first also raise an
        `IdentifiabilityWarning`.
    covariance : ndarray
        The asymptotic covariance of the weights, in the order of `graph.edges`.
    threshold : float or None
        The absolute statistic above which an edge is significant.
    pvalue : float
        Of the hypothesis that a matrix on these edges commutes with K.
    unique : bool
        Whether the data exclude every other admissible matrix, dense ones included.
    alternative : networkx.Graph or None
        Another graph that fits, if one was found.

    Examples
    --------
    >>> import latent, networkx as nx, scipy.linalg
    >>> K = scipy.linalg.expm(nx.to_numpy_array(latent.kite(4)))
    >>> latent.graph_from_matrix(K).weights.round(6)
    array([[0., 1., 0., 0.],
           [1., 0., 1., 1.],
           [0., 1., 0., 1.],
           [0., 1., 1., 0.]])
    """

    graph: nx.Graph
    status: str
    message: str
    method: str
    covariance: Array
    threshold: float | None
    pvalue: float
    unique: bool
    alternative: nx.Graph | None = None

    @property
    def weights(self) -> Array:
        """The weighted adjacency matrix."""
        return nx.to_numpy_array(self.graph)

    def _summary(self) -> dict[str, Any]:
        return {
            "status": self.status,
            "vertices": len(self.graph),
            "edges": self.graph.number_of_edges(),
            "method": self.method,
            "message": self.message,
        }

    def to_frame(self) -> Any:
        """One row per edge."""
        return edge_frame(self.graph, ["weight", "stderr", "statistic"])

    def plot(self, ax: Any = None, *, pos: Any = None) -> Any:
        """Draw the graph: thick edges are heavy, and red ones negative."""
        return draw(self.graph, current_axes(ax), pos)


@dataclass(frozen=True, repr=False, eq=False)
class BackwardPath(Summary):
    """The nested supports of the backward algorithm.

    Step j has `sizes[j]` edges, namely `edges[j:]`, and removes `edges[j]`, whose absolute
    statistic is `statistics[j]`. `criteria[j]` is the norm of `W K - K W` over that of W.

    >>> import latent, networkx as nx, scipy.linalg
    >>> K = scipy.linalg.expm(nx.to_numpy_array(latent.kite(5)) / 2)
    >>> sorted(latent.backward_path(K, n_samples=10_000).edges[-5:])
    [(0, 1), (1, 2), (2, 3), (2, 4), (3, 4)]
    """

    edges: list[tuple[Hashable, Hashable]]
    sizes: Array
    statistics: Array
    criteria: Array

    def _summary(self) -> dict[str, Any]:
        return {"steps": len(self.sizes), "statistics": self.statistics, "criteria": self.criteria}

    def to_frame(self) -> Any:
        """One row per step."""
        import pandas as pd

        ends = [[safe_label(vertex) for vertex in edge] for edge in self.edges]
        frame = pd.DataFrame(ends, columns=["source", "target"])
        return frame.assign(size=self.sizes, statistic=self.statistics, criterion=self.criteria)

    def plot(self, ax: Any = None) -> Any:
        """The criterion along the path, and its first value."""
        ax = current_axes(ax)
        ax.semilogy(self.sizes, self.criteria, ".-", label="criterion")
        ax.axhline(self.criteria[0], color="grey", linestyle="--", label="first value")
        ax.xaxis.set_inverted(True)
        ax.set(xlabel="edges left", ylabel="|WK - KW| / |W|")
        ax.legend()
        return ax


def edge_frame(graph: nx.Graph, columns: list[str]) -> Any:
    import pandas as pd

    rows = [
        [safe_label(u), safe_label(v), *(data[column] for column in columns)]
        for u, v, data in graph.edges(data=True)
    ]
    return pd.DataFrame(rows, columns=["source", "target", *columns])


def draw(graph: nx.Graph, ax: Any, pos: Any) -> Any:
    weights = np.array([weight for *_, weight in graph.edges(data="weight")])
    if pos is None:
        spread = graph.is_directed() or not nx.is_connected(graph)
        pos = nx.circular_layout(graph) if spread else nx.kamada_kawai_layout(graph, weight=None)
    curved = {"connectionstyle": "arc3,rad=0.12"} if graph.is_directed() else {}
    nx.draw_networkx(
        graph,
        pos,
        ax=ax,
        labels={vertex: str(vertex).replace("$", r"\$") for vertex in graph},
        node_color="lightsteelblue",
        font_size=9,
        width=list(0.3 + 2.2 * np.abs(weights) / np.abs(weights).max(initial=1e-300)),
        edge_color=["firebrick" if weight < 0 else "dimgrey" for weight in weights],
        **curved,
    )
    ax.set_axis_off()
    return ax
