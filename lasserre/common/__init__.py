"""What all five packages share: input checks, printing, workers and BLAS threads."""

from .checks import Array, as_array, as_count, as_number, as_points, one_of
from .reporting import Summary, current_axes, progress, safe_label
from .threads import all_threads, one_thread
from .workers import Seed, parallel_map, spawn_seeds

__all__ = [
    "Array",
    "Seed",
    "Summary",
    "all_threads",
    "as_array",
    "as_count",
    "as_number",
    "as_points",
    "current_axes",
    "one_of",
    "one_thread",
    "parallel_map",
    "progress",
    "safe_label",
    "spawn_seeds",
]
