"""Start the loader probes, under the remedies that have been adopted so far."""

from collections.abc import Callable, Sequence
from typing import Any

from preflight.loader import stacks
from preflight.loader.evidence import Evidence, Failure
from preflight.loader.options import LoaderOptions
from preflight.loader.remedies import Remedy
from preflight.loader.watch import Watch
from preflight.model.errors import UsageError
from preflight.processes.cpus import allotted_cpus


class Driver:
    def __init__(self, options: LoaderOptions) -> None:
        self.options = options
        self.adopted: list[Remedy] = []
        self._request = options.request(assumed_workers=min(4, max(2, allotted_cpus())))

    def run(
        self,
        evidence: Evidence,
        *,
        stop: Callable[[], bool] = lambda: False,
        trying: Sequence[Remedy] = (),
        probe: str = "visit",
        **changes: Any,
    ) -> bool:
        """Add what one run of a probe shows to the evidence. True where it came to its end."""
        request, env = dict(self._request), dict[str, str]()
        for remedy in (*self.adopted, *trying):
            request.update(remedy.request)
            env.update(remedy.env)
        watch = Watch(evidence, self.options.import_timeout, stop)
        return watch.run(probe, {**request, **changes}, self.options.python, env)

    def trial(self, **arguments: Any) -> Evidence:
        """A run of its own, which ends at its first failure."""
        evidence = Evidence()
        self.run(evidence, stop=lambda: bool(evidence.failures), **arguments)
        return evidence

    def require_loader(self, evidence: Evidence) -> None:
        """Raise the one line that says why the target could not be built."""
        if evidence.refusal:
            raise UsageError(evidence.refusal)
        for failure in evidence.failures:
            if failure.place.stage == "import":
                target = self.options.target
                raise UsageError(f"cannot load {target.module}:{target.expression}: {_import_failure(failure)}")


def _import_failure(failure: Failure) -> str:
    own = [frame for frame in failure.stack if not frame.in_library]
    where = f" (at {stacks.abridged(own or failure.stack)[-1]})" if failure.stack else ""
    if failure.ending == "hang":
        return (
            f"it was still running after {failure.detail}{where}. Keep the training under "
            '`if __name__ == "__main__":`, or raise --timeout if the dataset is slow to build'
        )
    if failure.ending == "crash":
        return f"Python ended with {failure.detail}{where}"
    if failure.detail.startswith("SystemExit") and any("argparse" in frame.file for frame in failure.stack):
        return f"its argument parser stopped it{where}. Give the script's own arguments after --"
    if failure.detail.startswith("ModuleNotFoundError"):
        return f"{failure.detail}{where}. Name the interpreter that will train with --python"
    return failure.detail + where
