"""Least squares on the law of three consecutive observations."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from lasserre.common import Array

from ..chains import floored, fundamental
from .moments import Sieve

# One more basis function lowers the contrast by about 1/n; stop well below that.
STOP_PER_TRIPLE = 1e-2
MAX_ITER = 300
START_FLOOR = 0.01  # A transition that starts at zero has no gradient, and would stay there.
MIXING = 1e-9  # Keeps the stationary law unique when a trial step disconnects the chain.


@dataclass(frozen=True)
class ContrastFit:
    """Emission coefficients in a sieve, a transition matrix, and their contrast."""

    sieve: Sieve
    coefficients: Array
    transitions: Array
    contrast: float

    @property
    def probabilities(self) -> Array:
        return self.sieve.probabilities(self.coefficients)


def contrast(A: Array, Q: Array, T: Array) -> tuple[float, Array, Array]:
    """`|g|^2 - 2 <g, T>` and its gradients in A and Q.

    `g[a, b, c]` is the sum of `pi[x] Q[x, y] Q[y, z] A[a, x] A[b, y] A[c, z]`, with pi the
    stationary law of Q. Given the middle state y the three factors are independent, so g is a sum
    of one product `before[:, y] A[:, y] after[:, y]` per state.
    """
    size = len(A)
    inverse = fundamental(Q)
    law = inverse.sum(axis=0)
    flow = law[:, None] * Q
    before = A @ flow
    after = A @ Q.T
    G1 = before.T @ before
    G2 = A.T @ A
    G3 = after.T @ after
    head = (before.T @ T.reshape(size, -1)).reshape(-1, size, size)
    tail = (after.T @ T.reshape(-1, size).T).reshape(-1, size, size)
    S1 = (tail @ A.T[:, :, None])[:, :, 0].T
    S2 = (head @ after.T[:, :, None])[:, :, 0].T
    S3 = (A.T[:, None, :] @ head)[:, 0].T
    value = np.vdot(G1 * G2, G3) - 2 * np.vdot(S2, A)
    d_before = before @ (G2 * G3) - S1
    d_after = after @ (G1 * G2) - S3
    d_A = A @ (G1 * G3) - S2 + d_before @ flow.T + d_after @ Q
    d_flow = A.T @ d_before
    d_Q = law[:, None] * (d_flow + inverse @ (d_flow * Q).sum(axis=1)) + d_after.T @ A
    return float(value), 2 * d_A, 2 * d_Q


def least_squares(sieve: Sieve, probabilities: Array, Q: Array, *, free: bool) -> ContrastFit:
    """Minimise the contrast by L-BFGS from the given laws, and over Q too if `free`.

    Every emission law keeps a total mass of 1. Q is the square of a matrix, with rows rescaled.
    """
    T = sieve.tensor
    count = sieve.triples.count
    c = sieve.integrals
    A = sieve.coefficients(probabilities)
    A = A + np.outer(c, 1 - c @ A) / (c @ c)
    tangent = np.eye(len(c)) - np.outer(c, c) / (c @ c)
    if free:
        Q = floored(Q, START_FLOOR)
    # Rare states have flat contrasts: stretch their coefficients to even out the curvature.
    stretch = 1 / (fundamental(Q).sum(axis=0) + 0.02)
    start = np.concatenate([(A / stretch).ravel(), np.sqrt(Q).ravel() if free else []])

    def unpack(x: Array) -> tuple[Array, Array]:
        coefficients = x[: A.size].reshape(A.shape) * stretch
        return coefficients, _rescaled(x[A.size :].reshape(Q.shape) ** 2) if free else Q

    def objective(x: Array) -> tuple[float, Array]:
        coefficients, transitions = unpack(x)
        value, d_A, d_Q = contrast(coefficients, transitions, T)
        gradient = (tangent @ d_A * stretch).ravel()
        if not free:
            return value, gradient
        roots = x[A.size :].reshape(Q.shape)
        d_Q -= (d_Q * transitions).sum(axis=1, keepdims=True)
        d_roots = 2 * roots * d_Q / (roots**2 + MIXING).sum(axis=1, keepdims=True)
        return value, np.concatenate([gradient, d_roots.ravel()])

    options = {"maxiter": MAX_ITER, "ftol": STOP_PER_TRIPLE / count / max(float(np.vdot(T, T)), 1)}
    if free:
        options["ftol"] /= 100  # The valley along which Q and the laws trade off is very flat.
    result = minimize(
        objective, start, jac=True, method="L-BFGS-B", options={**options, "gtol": 0, "maxcor": 20}
    )
    return ContrastFit(sieve, *unpack(result.x), float(result.fun))


def _rescaled(squares: Array) -> Array:
    return (squares + MIXING) / (squares + MIXING).sum(axis=1, keepdims=True)
