"""nnU-Net's three folders."""

from collections.abc import Iterator

from preflight import Finding, NnunetSetup, Severity, Skip, environment_check
from preflight_checks.analysis.phrases import listed


@environment_check("nnunet-variables", subject=NnunetSetup)
def variables(setup: NnunetSetup) -> Iterator[Finding]:
    """nnUNet_raw, nnUNet_preprocessed and nnUNet_results name folders.

    Planning needs the first two and training the last two. A batch job often lacks what the login shell exports.

    Fix: Export the variable, in the job script too.
    """
    for name, value in setup.variables.items():
        needed = name in (setup.source, setup.destination)
        if value is None and (needed or name == "nnUNet_results"):
            yield Finding(
                f"{name} is not set" + ("" if needed else ", and training will need it"),
                fix=f"Run `export {name}=/path/to/{name}`, in the job script too.",
                severity=None if needed else Severity.WARNING,
            )
        elif name == setup.source and name in setup.not_folders:
            yield Finding(f"{name} is {value}, which is not a folder", fix=f"Set {name} to the folder of datasets.")
    if (source := setup.variables[setup.source]) and source == setup.variables[setup.destination]:
        yield Finding(
            f"{setup.source} and {setup.destination} are both {source}, so nnU-Net writes into what it reads",
            fix="Give each variable a folder of its own.",
            severity=None if setup.source == "nnUNet_raw" else Severity.WARNING,
        )


@environment_check("nnunet-dataset-id", subject=NnunetSetup)
def dataset_id(setup: NnunetSetup) -> Iterator[Finding]:
    """One name alone has the dataset's id, across nnU-Net's three folders.

    nnU-Net refuses an id that two names share. Renaming a raw dataset leaves its old name in the other two folders.

    Fix: Give one of them another id, or remove what is left of the old one.
    """
    if setup.namesakes:
        yield Finding(f"more than one dataset has this id, so nnU-Net refuses it: {listed(setup.namesakes)}")


@environment_check("nnunet-write-access", subject=NnunetSetup)
def write_access(setup: NnunetSetup) -> Iterator[Finding]:
    """The folder that nnU-Net will write to takes a file.

    It is tried with a real, nameless file, so a read-only mount and a full quota show too.

    Fix: Get write access, or point the variable at another folder.
    """
    if setup.output is None:
        raise Skip("the folder is not known")
    if setup.write_error:
        fix = f"Get write access to it, or point {setup.destination} at another folder."
        yield Finding(f"cannot write in {setup.output}: {setup.write_error}", fix=fix)
