"""What preprocessing will take."""

import math
from collections.abc import Iterator, Sequence

from preflight import (
    Dataset,
    Finding,
    Forecast,
    NnunetPlanning,
    Severity,
    Skip,
    dataset_check,
    environment_check,
    forecast_preprocessing,
    size_text,
)
from preflight_checks.analysis.phrases import by
from preflight_checks.analysis.roles import or_skip
from preflight_checks.analysis.trainers import trainer_of

# Beyond the measured error of each forecast, so that an error is no guess.
_SURE_OF_MEMORY, _SURE_OF_DISK = 1.25, 3.0
_SPARE_DISK = 1.3
_OUTSIZED_BYTES, _OUTSIZED_GROWTH = 2e9, 4
_NO_DECIMALS_FROM = 100


@dataset_check("nnunet-resampled-size", severity=Severity.WARNING)
def resampled_size(dataset: Dataset, *, max_gb: float = 48.0, max_ratio: float = 10.0) -> Iterator[Finding]:
    """No case grows out of all proportion when nnU-Net resamples it to the dataset's spacing.

    A case with a coarse or a wrong spacing can take a hundred times the memory of the others, and gets a worker
    killed in preprocessing or in the final validation. A case is named where its worker needs over `max_gb`, or where
    resampling makes it `max_ratio` times the median case and that takes over 2 GB.

    Fix: Correct the case's spacing if that is wrong, or crop it; else preprocess with a lower -np.
    """
    if dataset.preprocessed or not trainer_of(dataset).chooses_reader:
        raise Skip("not a raw nnU-Net dataset")
    forecast = forecast_preprocessing(dataset) or forecast_preprocessing(dataset, "2d")
    if forecast is None:
        raise Skip("no case could be read", applies=True)
    median = sorted(math.prod(case.shape) for case in forecast.cases)[(len(forecast.cases) - 1) // 2]
    for case in forecast.cases:
        ratio = math.prod(case.shape) / max(median, 1)
        outsized = ratio >= max_ratio and case.growth >= _OUTSIZED_GROWTH and case.memory > _OUTSIZED_BYTES
        if outsized or case.memory > max_gb * 1e9:
            yield Finding(
                f"resampling to {by(forecast.spacing[::-1], 4)} makes it {by(case.shape[::-1])}, "
                f"{ratio:,.{int(ratio < _NO_DECIMALS_FROM)}f} times the median case; "
                f"its worker needs about {size_text(case.memory)}",
                case.image,
                case=case.case,
            )


@environment_check("nnunet-preprocessing-memory", severity=Severity.WARNING, subject=NnunetPlanning)
def preprocessing_memory(planning: NnunetPlanning) -> Iterator[Finding]:
    """The processes that -np starts fit into memory while they hold the largest cases.

    Otherwise the system kills one, and nnU-Net stops with "Some background worker is 6 feet under". It is an error
    where one case alone, or the typical cases together, are well beyond the memory and the swap space.

    Fix: Use the -np that is named; for a case that is too large alone, correct its spacing or crop it.
    """
    forecasts = _forecasts(planning)
    if planning.memory is None:
        raise Skip("this machine's memory was not looked at")
    limit, beyond_doubt = planning.memory, _SURE_OF_MEMORY * (planning.memory + planning.swap)
    fitting = {f.configuration: _most_processes(f, planning.processes[f.configuration], limit) for f in forecasts}
    counts = " ".join(str(max(1, fitting.get(name, count))) for name, count in planning.processes.items())
    for forecast in forecasts:
        name, heaviest = forecast.configuration, forecast.cases[0]
        processes = planning.processes[name]
        if fitting[name] == processes:
            continue
        typical = min(processes, len(forecast.cases)) * forecast.cases[len(forecast.cases) // 2].memory
        # Workers are seldom all at their peak at once.
        certain = planning.stock and name != "3d_lowres" and max(forecast.memory(1), typical / 2) > beyond_doubt
        fix = f"Use -np {counts}." if fitting[name] else "Correct its spacing, crop it, or ask for more memory."
        yield Finding(
            f"{name} with -np {processes} needs up to {size_text(forecast.memory(processes))} of "
            f"{size_text(limit)}; {heaviest.case} becomes {by(heaviest.shape[::-1])} and takes "
            f"{size_text(heaviest.memory)}, which would get its worker killed{'' if fitting[name] else ' at any -np'}",
            heaviest.image,
            fix=fix,
            severity=Severity.ERROR if certain else None,
            case=heaviest.case,
        )


@environment_check("nnunet-preprocessing-disk", severity=Severity.WARNING, subject=NnunetPlanning)
def preprocessing_disk(planning: NnunetPlanning) -> Iterator[Finding]:
    """nnUNet_preprocessed has room for the preprocessed data.

    A disk that fills up leaves truncated arrays. The need depends on how well the data compresses, so this is an
    error only where less than a third of the estimate is free.

    Fix: Free some space, preprocess fewer configurations with -c, or point nnUNet_preprocessed elsewhere.
    """
    needed = sum(forecast.disk or 0 for forecast in _forecasts(planning))
    if planning.disk is None:
        raise Skip("this machine's disk was not looked at")
    if _SPARE_DISK * needed > planning.disk:
        yield Finding(
            f"preprocessing writes about {size_text(needed)}, and {size_text(planning.disk)} are free",
            severity=Severity.ERROR if planning.stock and needed > _SURE_OF_DISK * planning.disk else None,
        )


@environment_check("nnunet-forecast", severity=Severity.INFO, subject=NnunetPlanning)
def forecast_note(planning: NnunetPlanning) -> Iterator[Finding]:
    """The spacing, the memory and the disk space that preprocessing is expected to take are stated.

    The forecast follows nnU-Net's default planner and preprocessor. The JSON report has every case's size.

    Fix: On a cluster, ask for at least that memory.
    """
    for forecast in _forecasts(planning):
        processes, largest = planning.processes[forecast.configuration], forecast.cases[0]
        yield Finding(
            f"{forecast.configuration}: spacing {by(forecast.spacing[::-1], 4)}, {largest.case} the heaviest at "
            f"{by(largest.shape[::-1])}; about {size_text(forecast.memory(processes))} of memory with -np {processes}, "
            f"and {size_text(forecast.disk or 0)} on disk",
        )


def _forecasts(planning: NnunetPlanning) -> Sequence[Forecast]:
    return or_skip(planning.forecasts, "no configuration of the default planner will be preprocessed")


def _most_processes(forecast: Forecast, wanted: int, limit: int) -> int:
    most = min(wanted, limit // forecast.process_memory)
    return next((count for count in range(most, 0, -1) if forecast.memory(count) <= limit), 0)
