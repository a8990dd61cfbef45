"""What the packages share: input checks, printing, workers, threads, numba and Kiefer's phi_q."""

from .checks import Array, as_array, as_count, as_flag, as_number, as_points, one_of
from .compilation import compiled
from .kiefer import Kiefer, graded_svd, log_power_mean, prior_mean
from .reporting import Summary, current_axes, progress, safe_label
from .spectra import joint_eigenvalues
from .threads import all_threads, one_thread
from .workers import Seed, as_generator, as_n_jobs, parallel_map, portable, spawn_seeds

__all__ = [
    "Array",
    "Kiefer",
    "Seed",
    "Summary",
    "all_threads",
    "as_array",
    "as_count",
    "as_flag",
    "as_generator",
    "as_n_jobs",
    "as_number",
    "as_points",
    "compiled",
    "current_axes",
    "graded_svd",
    "joint_eigenvalues",
    "log_power_mean",
    "one_of",
    "one_thread",
    "parallel_map",
    "portable",
    "prior_mean",
    "progress",
    "safe_label",
    "spawn_seeds",
]
