"""The files in each configuration's folder."""

import posixpath
import re
from collections.abc import Iterator

from preflight import DataFile, Dataset, Finding, Severity, dataset_check, file_check
from preflight_checks.analysis.phrases import counted, listed
from preflight_checks.analysis.roles import or_skip
from preflight_checks.nnunet.shared import dataset_id, one_or_each, preprocess_again, preprocessed

_PROPERTIES = (
    "spacing",
    "class_locations",
    "shape_before_cropping",
    "bbox_used_for_cropping",
    "shape_after_cropping_and_before_resampling",
)
_PLAIN_DATA = re.compile(
    r"numpy\.([\w.]+\.)?(_reconstruct|_frombuffer|ndarray|dtype|scalar)|collections\.OrderedDict|_codecs\.encode"
    r"|(builtins|__builtin__)\.(set|frozenset|slice|range|complex|bytes|bytearray|list|dict|tuple|int|float|object)"
)
_RUNS_CODE = re.compile(r"(os|posix|nt|subprocess|sys|shutil|socket|runpy|importlib|builtins|__builtin__)\..*")


@dataset_check("preprocessed-missing")
def missing(dataset: Dataset) -> Iterator[Finding]:
    """Every case has its data, its segmentation and its properties in every configuration's folder.

    An interrupted preprocessing or copy leaves some out. Training then crashes when it first draws such a case, or
    never sees the case at all.

    Fix: Preprocess that configuration again, and let it finish.
    """
    facts = preprocessed(dataset)
    if facts.only_planned:
        command = f"nnUNetv2_preprocess -d {dataset_id(facts.name)}"
        yield Finding("the dataset is planned, but not preprocessed", fix=f"Run `{command}`, and let it finish.")
    for store in facts.stores:
        fix = f"Run {preprocess_again(facts, store.folder)}, and let it finish."
        absent = {case.id: case.missing[0] for case in store.cases if case.absent and case.missing}
        yield from one_or_each(
            absent,
            "missing, like the other files of its case",
            f"{store.folder} lacks {len(absent):,} of its {counted(len(store.cases), 'case')}",
            fix,
        )
        for case in store.cases:
            if not case.absent:
                message = "missing; training crashes when it draws this case, or leaves the case out"
                yield from (Finding(message, path, fix=fix, case=case.id) for path in case.missing)
            archive = dataset.files.get(case.properties.removesuffix(".pkl") + ".npz")
            if archive and archive.readable and archive.path not in store.strays:
                for key in (key for key in ("data", "seg") if archive.volume(key) is None):
                    yield Finding(f"the key '{key}' is missing", archive, fix=fix, case=case.id)
        if not store.cases or (facts.raw is None and len(store.cases) < (facts.fingerprinted or 0)):
            planned = f"; the fingerprint has {facts.fingerprinted:,}" if facts.fingerprinted else ""
            yield Finding(f"holds {counted(len(store.cases), 'case')}{planned}", store.folder, fix=fix)


@dataset_check("preprocessed-stray")
def stray(dataset: Dataset) -> Iterator[Finding]:
    """A configuration's folder holds nothing but its cases.

    From release 2.6, nnU-Net tells the folder's format from the endings in it, and refuses to start at any other file,
    even .DS_Store. Earlier releases read only .npz files, and pass over the rest. Training reads an unpacked .npy file
    in place of its .npz without asking which is newer.

    Fix: Delete the file, or move it out of the folder.
    """
    facts = preprocessed(dataset)
    is_old = facts.installed is not None and not facts.installed.reads_b2nd
    for store in facts.stores:
        is_b2nd = any(case.data.endswith(".b2nd") for case in store.cases)
        if is_old and is_b2nd:
            message = "holds .b2nd files, which the installed nnU-Net cannot read: they came with release 2.6"
            yield Finding(message, store.folder, fix=f"Run {preprocess_again(facts, store.folder)} with this nnU-Net.")
        for path in store.strays:
            if path.endswith(".npz") or (not is_old and (is_b2nd or facts.installed)):
                yield Finding("a stray file; nnU-Net takes it for data, and cannot start on this folder", path)
            elif not is_old:
                message = "a stray file; from release 2.6, nnU-Net takes it for data and cannot start on this folder"
                yield Finding(message, path, severity=Severity.WARNING)
        for path in (path for case in store.cases for path in case.outdated):
            message = "differs from the .npz that it was unpacked from, and training reads it instead"
            yield Finding(message, path, fix="Delete it; nnU-Net unpacks it again.")
        if store.leftovers:
            message = f"{counted(len(store.leftovers), '.npy file')} beside the .b2nd files, which training never opens"
            yield Finding(message, *store.leftovers, fix="Delete them to free the space.", severity=Severity.INFO)


@dataset_check("preprocessed-case-id")
def case_id(dataset: Dataset) -> Iterator[Finding]:
    """No case's id ends in _seg.

    nnU-Net takes such a case's data for the segmentation of another, and leaves it out of its list without a message.

    Fix: Rename the case in the raw dataset, then plan and preprocess again with --clean.
    """
    stores = preprocessed(dataset).stores
    named_so = {case.id: case for store in stores for case in store.cases if case.id.endswith("_seg")}
    for id, case in named_so.items():
        if case.data.endswith(".b2nd") and case.data in dataset.files:
            message = f"the case {id} ends in _seg, so nnU-Net takes it for a segmentation and leaves it out"
            yield Finding(message, case.data, case=id)


def _properties_files(dataset: Dataset) -> list[DataFile]:
    files = (dataset.files.get(case.properties) for store in preprocessed(dataset).stores for case in store.cases)
    return or_skip([file for file in files if file and file.readable], "no .pkl file could be read", applies=True)


@file_check("preprocessed-properties", among=_properties_files)
def properties(file: DataFile, dataset: Dataset) -> Iterator[Finding]:
    """Each case's .pkl holds the properties that training needs, and nothing but data.

    Training unpickles it whenever it draws the case, which runs any code that the file names. preflight only reads
    the opcodes.

    Fix: Preprocess that configuration again.
    """
    folder, name = posixpath.split(file.path)
    fix, case = f"Run {preprocess_again(preprocessed(dataset), folder or '.')}.", name.removesuffix(".pkl")
    foreign = [name for name in file.notes.get("imports", "").split() if not _PLAIN_DATA.fullmatch(name)]
    runs_code = any(map(_RUNS_CODE.fullmatch, foreign))
    if foreign:
        message = f"loading it would call {listed(foreign)}; nnU-Net's own properties are plain data"
        yield Finding(message, fix=fix, severity=None if runs_code else Severity.WARNING, case=case)
    lacking = [key for key in _PROPERTIES if key not in file.notes.get("keys", "").split()]
    # What an object of another class holds cannot be known without loading it.
    if lacking and not runs_code and ("keys" in file.notes or not foreign):
        yield Finding(f"is not a case's properties: it lacks {listed(lacking)}", fix=fix, case=case)
