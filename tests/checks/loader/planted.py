"""From facts, since a real run costs seconds. tests/loader shows that real faults give such facts."""

from preflight import LoaderFault, LoaderRun, Rehearsal
from preflight.model import rehearsal
from preflight.model.loader import LoaderSample, RemedyAttempt, SampleFlaw, Usage
from tests.support.planted import facts, plants

NO_WORKERS = RemedyAttempt("num_workers=0", "Give the DataLoader num_workers=0.", True, workers=0)


def run(**fields):
    usual = {"length": 40, "visited": 40, "loaded": 37, "workers": 2, "batch_size": 2}
    return facts(LoaderRun(dataset="Patches", is_loader=True, **usual | fields))


def about(detail):
    return {"samples": (LoaderSample("3", ("case_3.h5",), detail=detail),), "indices": "3", "count": 1}


def fault(ending, detail, stage="load", **fields):
    return LoaderFault(ending=ending, stage=stage, **about(detail), **fields)


@plants("loader-exception", beside="loader-crash")
@plants("loader-crash", beside="loader-hang")
@plants("loader-hang", beside="loader-setup")
@plants("loader-setup", beside="loader-exception")
@plants("loader-cuda", beside="loader-setup")
def failures(_):
    in_workers = {"in_worker": True, "fails_alone": False, "attempts": (NO_WORKERS,)}
    faults = (
        fault("exception", "KeyError: 'label'"),
        fault("crash", "SIGSEGV", signal="SIGSEGV"),
        fault("hang", "120 s"),
        fault("hang", "10 s", **in_workers),
        fault("exception", "RuntimeError: Cannot re-initialize CUDA in forked subprocess", **in_workers),
    )
    return run(faults=faults)


@plants("loader-pickle", beside="loader-main-guard")
@plants("loader-main-guard", beside="loader-pickle")
def workers_that_cannot_start(_):
    error = "TypeError: h5py objects cannot be pickled"
    unpicklable = fault("exception", error, "start", unpicklable=f"dataset.file ({error})")
    return run(start_method="spawn", training_line=20, faults=(unpicklable,))


@plants("loader-non-finite", beside="loader-labels")
@plants("loader-labels", beside="loader-non-finite")
@plants("loader-collate", beside="loader-dtype")
@plants("loader-dtype", beside="loader-collate")
def one_sample_with_every_flaw(_):
    details = {
        "nan": "has 1 NaN value",
        "label": "has the label value 7",
        "layout": "has the shape (3,); other samples have (4,)",
        "dtype": "has the dtype float64; other samples have float32",
    }
    flaws = tuple(SampleFlaw(kind=kind, part="", **about(detail)) for kind, detail in details.items())
    return run(classes=(0, 1), labelled=True, flaws=flaws)


@plants("loader-images", beside="loader-label-fractions")
@plants("loader-label-fractions", beside="loader-labels-empty")
@plants("loader-labels-empty", beside="loader-images")
def useless_samples(_):
    details = {"constant": "has a constant image", "fraction": "has the label value 0.5"}
    flaws = tuple(SampleFlaw(kind=kind, part="", **about(detail)) for kind, detail in details.items())
    return run(masked=True, pictures=1, label_values=(0,), flaws=flaws)


@plants("rehearse-crash", beside="rehearse-shape")
@plants("rehearse-shape", beside="rehearse-last-batch")
@plants("rehearse-last-batch", beside="rehearse-crash")
@plants("rehearse-labels", beside="rehearse-crash")
@plants("rehearse-non-finite", beside="rehearse-optimizer")
@plants("rehearse-optimizer", beside="rehearse-non-finite")
@plants("rehearse-checkpoint", beside="rehearse-crash")
@plants("rehearse-leak", beside="rehearse-labels")
@plants("rehearse-memory", beside="rehearse-speed")
@plants("rehearse-speed", beside="rehearse-memory")
def a_script_with_every_fault(_):
    place = rehearsal.ScriptPlace(stack=("train.py:9 in main",), loader="train (train.py:3)", indices="3")
    causes = ("unknown", "shape", "last-batch")
    both = {"training": "train", "evaluation": "val", "samples": 1, "of_samples": 9}
    return facts(
        Rehearsal(
            protection="overlay",
            steps=9,
            classes=3,
            crashes=tuple(rehearsal.ScriptCrash(error="RuntimeError", place=place, cause=cause) for cause in causes),
            labels=(rehearsal.OddLabel(value=3, classes=3, place=place),),
            not_finite=rehearsal.NotFinite(what="the loss", value="NaN", step=9, place=place),
            optimizers=(rehearsal.OptimizerUse(name="SGD", place=place, steps=8, changed=False, in_network=False),),
            failed_saves=(rehearsal.FailedSave(path="a/b.pth", error="", missing_folder="a", place=place),),
            shared=(rehearsal.SharedFiles(files=("case_3.h5",), whole_files=True, **both),),
            times=rehearsal.StepTimes(loader="train", workers=8, batches=50, measured=8, work=1, wait=0, start=2),
            memory=(rehearsal.MemoryUse("memory", 95, 100),),
        )
    )


@plants("loader-empty", beside="loader-exception")
def no_batch_and_no_sample_loads(_):
    return run(length=1, visited=1, loaded=0, drop_last=True, faults=(fault("exception", "KeyError: 'label'"),))


@plants("loader-memory-growth", beside="loader-descriptor-growth")
@plants("loader-descriptor-growth", beside="loader-memory-growth")
@plants("loader-tune", beside="loader-memory-growth")
def leaks(_):
    usage = tuple(Usage(samples, samples * 10**7, samples) for samples in range(8, 41, 8))
    return run(usage=usage, rates={0: 10.0, 1: 11.0, 2: 20.0})
