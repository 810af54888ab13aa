"""What the checks of this topic have in common."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping

from preflight import Dataset, Finding, Preprocessed, Skip
from preflight_checks.analysis.phrases import listed

_MOST_SINGLED_OUT = 3


def preprocessed(dataset: Dataset) -> Preprocessed:
    if dataset.preprocessed is None:
        raise Skip("not a folder that nnU-Net has preprocessed")
    return dataset.preprocessed


def documented(dataset: Dataset) -> Preprocessed:
    facts = preprocessed(dataset)
    if facts.base is None:
        raise Skip("the plans are not in the folder above", unchecked="plans, splits and ground truth")
    return facts


def dataset_id(name: str) -> str:
    number = re.match(r"Dataset([0-9]{3,9})_", name)
    return str(int(number[1])) if number else "ID"


def preprocess_again(facts: Preprocessed, folder: str | None = None) -> str:
    """The command that writes a configuration's folder anew; without one, that of any configuration that is there."""
    found = next((store.configuration for store in facts.stores if folder in (None, store.folder)), None)
    flags = f" -c {found.name}" if found else ""
    if found and found.plans_name != "nnUNetPlans":
        flags += f" -plans_name {found.plans_name}"
    return f"`nnUNetv2_preprocess -d {dataset_id(facts.name)}{flags}`"


def preprocess_command(dataset: str, configuration: str, plans_name: str) -> str:
    return f"`nnUNetv2_preprocess -d {dataset_id(dataset)} -c {configuration} -plans_name {plans_name}`"


def planning_command(facts: Preprocessed, flags: str) -> str:
    return "`" + f"nnUNetv2_plan_and_preprocess -d {dataset_id(facts.name)} {flags}".rstrip() + "`"


def plan_again(facts: Preprocessed) -> str:
    """Every plans file in the folder is made anew: they share the preprocessed data, and each keeps its statistics."""
    first, *others = [planned.flags for planned in facts.plans.values() if not planned.transferred] or [""]
    return ", then ".join(planning_command(facts, flags) for flags in (f"--clean {first}", *others))


def lacking_keys(path: str, keys: Collection[str] | None, needed: Iterable[str]) -> Finding | None:
    """For a checkpoint. Its `keys` are None where they could not be read."""
    lacking = [key for key in needed if keys is not None and key not in keys]
    if not lacking:
        return None
    fix = "Use a checkpoint that nnU-Net v2 has written."
    return Finding(f"is not a checkpoint of nnU-Net's: it lacks {listed(lacking)}", path, fix=fix)


def one_or_each(paths: Mapping[str, str], each: str, together: str, fix: str) -> Iterator[Finding]:
    """`paths` holds a file for each case. Many that share a cause are one finding."""
    if len(paths) > _MOST_SINGLED_OUT:
        yield Finding(together, *paths.values(), fix=fix)
    else:
        yield from (Finding(each, path, fix=fix, case=case) for case, path in paths.items())
