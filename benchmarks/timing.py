"""Medians, cold starts and the table rows that every benchmark prints."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any


def timed(call: Callable[[], Any], repeats: int = 5, warm: bool = True) -> tuple[float, Any]:
    """The median time of `call` in seconds, after one untimed call if `warm`, and its result."""
    if warm:
        call()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return statistics.median(times), result


def cold(program: str, repeats: int = 3) -> float:
    """The median time of a whole new Python process that runs `program`."""
    command = [sys.executable, "-c", program]
    return timed(lambda: subprocess.run(command, check=True, capture_output=True), repeats)[0]


def duration(seconds: float) -> str:
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def heading(title: str) -> None:
    print(f"\n## {title}\n\n| Job | Here | Peer | Its time | Ratio | Target | Note |")
    print("| --- " * 7 + "|", flush=True)


def row(
    job: str, ours: float, peer: str = "", theirs: float = 0.0, target: str = "", note: str = ""
) -> None:
    """One line of the table; the ratio is the peer's time over ours."""
    compared = [duration(theirs), f"{theirs / ours:,.1f}x"] if theirs else ["", ""]
    print(
        "| " + " | ".join([job, duration(ours), peer, *compared, target, note]) + " |", flush=True
    )
