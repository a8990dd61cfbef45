"""Linear matrix inequalities of the kinds that SDPLIB's control and hinf problems are."""

import numpy as np
import scipy.linalg as la

import lasserre as ls


def symmetric(side):
    """A symmetric matrix with one unknown for each entry of a triangle."""
    places = np.zeros((side, side), dtype=int)
    upper = np.triu_indices(side)
    places[upper] = places.T[upper] = np.arange(len(upper[0]))
    return ls.unknowns(len(upper[0]))[places]


def two_by_two(first, corner, last):
    """The symmetric matrix [[first, corner], [corner', last]]."""
    top, bottom = np.split(np.eye(sum(corner.shape)), [corner.shape[0]], axis=1)
    mixed = top @ corner @ bottom.T
    return top @ first @ top.T + mixed + mixed.T + bottom @ last @ bottom.T


def robust_stability(states, seed):
    """The margin of an invariant ellipsoid for a system with a diagonal uncertainty."""
    A, B, C = np.random.default_rng(seed).uniform(-10, 10, (3, states, states))
    P = symmetric(states)
    D = ls.unknowns(states)[:, None] * np.eye(states)
    margin = ls.unknowns()
    decay = two_by_two(-(P @ A) - A.T @ P - C.T @ D @ C, -(P @ B), D)
    constraints = [ls.psd(decay - margin * np.eye(2 * states)), ls.psd(P - np.eye(states))]
    return ls.MomentProblem(maximize=margin, subject_to=constraints)


def output_feedback(states, seed):
    """The least H-infinity norm over all controllers, by Gahinet and Apkarian's inequalities."""
    generator = np.random.default_rng(seed)
    A = generator.standard_normal((states, states))
    B1, B2, C1, C2 = generator.standard_normal((4, states, 2))
    level = ls.unknowns()

    def projected(X, A, outputs, inputs, control):
        # The control reaches the second output directly.
        null = la.null_space(np.concatenate([control, [0, 1, 0, 0]])[None])
        corner = X @ outputs @ np.eye(2, 4) + inputs @ np.eye(2, 4, 2)
        return -(null.T @ two_by_two(A @ X + X @ A.T, corner, -level * np.eye(4)) @ null)

    R = symmetric(states)
    S = symmetric(states)
    matrices = [
        projected(R, A, C1, B1, B2[:, 0]),
        projected(S, A.T, B1, C1, C2[:, 0]),
        two_by_two(R, np.eye(states), S),
    ]
    return ls.MomentProblem(minimize=level, subject_to=map(ls.psd, matrices))
