"""Timing rivals by turns, so that a noisy machine treats them alike."""

import subprocess
import time
from collections.abc import Callable, Mapping


def race(
    rivals: Mapping[str, Callable[[], object]], rounds: int = 5, warm: int = 1
) -> dict[str, float]:
    """Each rival's best time in seconds, after `warm` untimed rounds."""
    times: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(warm + rounds):
        for name, rival in rivals.items():
            start = time.perf_counter()
            rival()
            times[name].append(time.perf_counter() - start)
    return {name: min(seconds[warm:]) for name, seconds in times.items()}


def report(title: str, times: Mapping[str, float], peer: str = "torch", unit: str = "s") -> None:
    """One line, ending with how many times faster "ours" is than the best rival named `peer...`."""
    scale = {"s": 1, "ms": 1e3}[unit]
    cells = "  ".join(f"{name} {seconds * scale:.4g} {unit}" for name, seconds in times.items())
    peers = [seconds for name, seconds in times.items() if name.startswith(peer)]
    ratio = f"  -> {min(peers) / times['ours']:.2f}x {peer}" if peers else ""
    print(f"{title:<28}{cells}{ratio}", flush=True)


def command(*words: object, **options: object) -> Callable[[], object]:
    """A rival that runs a program to its end."""
    return lambda: subprocess.run(list(map(str, words)), check=True, capture_output=True, **options)
