"""Measure samples a second at 0, 1, 2, 4 ... workers."""

from preflight.loader.driver import Driver
from preflight.processes.cpus import allotted_cpus
from preflight.processes.progress import Progress

SECONDS = 3.0
_MOST_WORKERS = 64


def measure(driver: Driver) -> tuple[dict[int, float], str | None]:
    """The rates, and why the measuring stopped if it did so early. Each count gets a fresh process."""
    rates: dict[int, float] = {}
    workers = 0
    with Progress("tuning", None, "worker counts") as progress:
        while workers <= _MOST_WORKERS and _worth_trying(workers, rates):
            trial = driver.trial(probe="tune", workers=workers, seconds=SECONDS)
            if trial.rate is None:
                why = next((f"{failure.ending} ({failure.detail})" for failure in trial.failures), trial.refusal)
                return rates, f"{why} at {workers} workers"
            rates[workers] = float(f"{trial.rate:.4g}")
            workers = 2 * workers or 1
            progress.advance()
    return rates, None


def _worth_trying(workers: int, rates: dict[int, float]) -> bool:
    """Workers that wait for a disk gain from outnumbering the CPUs, so go on for as long as doubling pays."""
    cpus = allotted_cpus()
    if workers <= max(4, cpus):
        return True
    return workers <= 8 * cpus and rates[workers // 2] > 1.25 * rates[workers // 4]
