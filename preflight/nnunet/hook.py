"""What the shim calls, inside nnU-Net's process. Installed shims outlive upgrades, so `Hook` keeps its shape."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from typing import Any

from preflight import reports
from preflight.model.errors import UsageError
from preflight.model.report import EXIT_CODES
from preflight.nnunet import planning
from preflight.nnunet.arguments import Checker, PlanCall, plan_call
from preflight.nnunet.folders import RAW, folders_with_id, follow
from preflight.nnunet.installation import PLAN, Installation, ask_nnunet
from preflight.policy.choices import Choices
from preflight.reading.reader import ReadOptions
from preflight.reports import delivery
from preflight.scanning.options import gate_for

_WRONG_CALL = 2

_waiting: dict[str, planning.CheckedDataset] = {}
"""nnU-Net takes its datasets one by one, and all are scanned before it writes anything for the first."""


class Hook:
    """Making one scans the dataset, and ends the process unless it passes."""

    def __init__(self, dataset: str) -> None:
        self._dataset = dataset
        nnunet = _installation()
        follow(nnunet.installed if nnunet else None)
        self._call = _call_of(sys.argv, nnunet.flags(PLAN) if nnunet else {})
        if dataset not in _waiting:
            named = [folder.name for number in self._call.datasets for folder in folders_with_id(number, (RAW,))]
            _waiting.update(_pass_or_exit(named if dataset in named else [dataset], self._call))
        self._checked = _waiting.pop(dataset)

    @contextmanager
    def fingerprinting(self, *, clean: bool) -> Iterator[None]:
        if self._call.clean and not clean:  # only now does a script tell that it will reuse the fingerprint
            self._checked = _pass_or_exit([self._dataset], replace(self._call, clean=False))[self._dataset]
        with planning.recording([self._checked]):
            yield


@cache
def _installation() -> Installation | None:
    return ask_nnunet(sys.executable, readers=True)


def _call_of(argv: Sequence[str], flags: Mapping[str, Any]) -> PlanCall:
    """nnU-Net hands -np, -c and --clean to no extractor's constructor."""
    preprocesses = "plan_and_preprocess" in argv[0]
    if preprocesses or "extract_fingerprint" in argv[0]:
        try:
            call = plan_call(argv[1:] if preprocesses else [*argv[1:], "--no_pp"], flags)
            return replace(call, runs_planner=preprocesses)
        except UsageError:
            pass  # nnU-Net has accepted the line, so it is one that preflight does not know
    return PlanCall(datasets=(), processes={}, clean=True, runs_planner=False)


def _pass_or_exit(datasets: Sequence[str], call: PlanCall) -> dict[str, planning.CheckedDataset]:
    nnunet = _installation()
    checker = Checker(
        lambda folder: gate_for(folder, Choices(), delivery.complain),
        ReadOptions(progress=True),
        sys.executable,
        installed=nnunet.installed if nnunet else None,
    )
    results = {}
    try:
        for name, checked in zip(datasets, planning.check_datasets(datasets, call, checker), strict=True):
            results[name] = checked
            sys.stdout.flush()
            delivery.to_stdout(reports.render(checked.outcome, colour=delivery.wants_colour()))
    except UsageError as error:
        delivery.complain(str(error))
        raise SystemExit(_WRONG_CALL) from None
    if status := min(filter(None, (EXIT_CODES[c.outcome.report.verdict] for c in results.values())), default=0):
        raise SystemExit(status)
    return results
