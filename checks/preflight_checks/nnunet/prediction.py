"""A trained model, and the images that it is about to predict."""

import os
from collections.abc import Iterator, Sequence

from preflight import Dataset, Finding, NnunetPrediction, Severity, Skip, environment_check, shell, size_text
from preflight_checks.analysis.phrases import by, counted, listed
from preflight_checks.nnunet.shared import lacking_keys

_TO_PREDICT = ("network_weights", "trainer_name", "init_args")
_PROCESS_BYTES = 420e6
_SURE_OF_MEMORY = 1.5


@environment_check("predict-model", subject=NnunetPrediction)
def model(prediction: NnunetPrediction) -> Iterator[Finding]:
    """The model's folder has its dataset.json, its plans, and an intact checkpoint for each fold that is asked for.

    Without -f, nnU-Net asks for the folds 0 to 4. A checkpoint is verified by its checksums, and never unpickled.

    Fix: Name the model and the folds that were trained, or copy the folder again.
    """
    if (others := prediction.other_models) is not None:
        fix = f"Name one that exists: {listed([f'`{flags}`' for flags in others])}." if others else "Train it first."
        yield Finding("there is no such model", prediction.model, fix=fix)
    for path, fault in prediction.faulty_documents.items():
        yield Finding(fault, path, fix="Copy it again from the folder where the model was trained.")
    if missing := [found.path for found in prediction.checkpoints if found.size is None]:
        folds = [os.path.basename(os.path.dirname(path)).removeprefix("fold_") for path in missing]
        name = os.path.basename(missing[0])
        message = f"{name} is missing for the fold{'s' * (len(folds) > 1)} {listed(folds, 5)}"
        yield Finding(message, *missing, fix=_what_there_is(prediction, name, folds))
    for found in prediction.checkpoints:
        if found.damage:
            yield Finding(found.damage, found.path, fix="Copy it again from its source, or leave this fold out of -f.")
        elif finding := lacking_keys(found.path, found.keys, _TO_PREDICT):
            yield finding
    if not prediction.loads_checkpoints:
        yield Finding(
            "the installed torch loads only tensors by default, and this older nnU-Net does not ask it for more",
            fix="If you trust the model, set TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD=1. Or install a newer nnunetv2.",
        )
    if any(found.size and not found.damage and not found.verified for found in prediction.checkpoints):
        raise Skip("a checkpoint was saved without checksums", unchecked="checkpoint")


def _what_there_is(prediction: NnunetPrediction, name: str, folds: Sequence[str]) -> str:
    choices = []
    if complete := [fold for fold, names in prediction.saved.items() if name in names]:
        choices.append(f"add `-f {shell.join(complete)}`")
    if others := set.intersection(*(set(prediction.saved.get(fold, ())) for fold in folds)):
        choices.append(f"add `-chk {shell.quote(min(others))}` for a training that has not finished")
    return "Train the missing folds" + "".join(f", or {choice}" for choice in choices) + "."


@environment_check("predict-input", subject=NnunetPrediction)
def input_files(prediction: NnunetPrediction, dataset: Dataset | None) -> Iterator[Finding]:
    """The model's reader takes the input, and a cascade gets the labels of its previous stage.

    nnU-Net predicts only the files with the ending that the model was trained on, directly in the folder after -i.
    Without any, it ends at once and reports success.

    Fix: Convert the images to the model's format. Predict with the previous stage first.
    """
    if dataset is None:
        raise Skip("the model could not be read", applies=True)
    if not dataset.cases:
        message = f"no file in {dataset.root} ends in {prediction.ending}, so nnU-Net would predict nothing"
        yield Finding(message, fix=f"Put the images directly into that folder, as <case>_0000{prediction.ending}.")
    for path, reason in dataset.reader.misfits.items() if dataset.reader else ():
        yield Finding(f"the model's reader {reason}", path, fix="Save it in the form of the training images.")
    stage = prediction.previous_stage
    fix = f"Predict with `-c {stage}` first, and name its output with -prev_stage_predictions."
    if stage and prediction.previous_folder is None:
        yield Finding(f"this configuration takes the labels that {stage} has predicted, and none are named", fix=fix)
    elif stage and (lacking := prediction.lacking_previous):
        message = f"{prediction.previous_folder} lacks the labels of {counted(len(lacking), 'case')}: {listed(lacking)}"
        yield Finding(message, fix=fix)


@environment_check("predict-intensity", severity=Severity.WARNING, subject=NnunetPrediction)
def intensity(
    prediction: NnunetPrediction, dataset: Dataset | None, *, min_share: float = 0.2, max_factor: float = 20.0
) -> Iterator[Finding]:
    """The input is on the intensity scale that the model was trained on.

    CT normalisation, and no normalisation, keep the training's scale. An image is named where its values cover less
    than `min_share` of the training's foreground values, or where its median lies `max_factor` times their range away.
    A z-score adapts to each image, so those channels are not compared.

    Fix: Export the image with its original values, such as Hounsfield units.
    """
    if dataset is None or prediction.trained is None:
        raise Skip("the model could not be read", applies=True)
    if not prediction.trained.windows:
        raise Skip("the normalisation adapts to each image")
    for case in dataset.cases:
        for channel, (low, high) in prediction.trained.windows.items():
            if len(case.images) != len(dataset.channels) or channel >= len(case.images):
                continue
            image = case.images[channel]
            least, most, median = image.stats.minimum, image.stats.maximum, image.stats.percentile(50)
            is_far = max(low - median, median - high) > max_factor * max(high - low, abs(low), abs(high))
            if is_far or min(most, high) - max(least, low) < min_share * (high - low):
                yield Finding(
                    f"its intensities are {least:.5g} to {most:.5g}; the model was trained on structures from "
                    f"{low:.5g} to {high:.5g}, and keeps that scale",
                    image,
                    case=case,
                    explained_by=("image-hounsfield", "image-constant"),
                )


@environment_check("predict-size", severity=Severity.WARNING, subject=NnunetPrediction)
def size(prediction: NnunetPrediction, *, max_factor: float = 2.5) -> Iterator[Finding]:
    """The input has about the spacing and the extent of the training cases.

    A case is named where either lies `max_factor` times outside the training's range along some axis. That is a wrong
    header, another axis order, or another part of the body. nnU-Net predicts it all the same.

    Fix: Correct the header if it is wrong, or crop the image as the training images were. Look at its prediction.
    """
    trained = prediction.trained
    if trained is None:
        raise Skip("the model could not be read", applies=True)
    if not trained.spacings:
        raise Skip("the model's folder has no dataset_fingerprint.json", unchecked="spacing and size")
    for case in prediction.cases:
        axes = slice(case.shape[0] == 1, None)  # the third axis of a 2D case is made up
        for name, own, spans in (
            ("spacing", case.spacing, trained.spacings),
            ("extent", case.lengths, trained.lengths),
        ):
            pairs = list(zip(own, spans, strict=True))[axes]
            if any(not low / max_factor <= value <= high * max_factor for value, (low, high) in pairs):
                least, most = (by([span[end] for _, span in reversed(pairs)], 3) for end in (0, 1))
                message = f"its {name} is {by(own[axes][::-1], 3)}; the training cases have {least} to {most}"
                yield Finding(message, case.image, case=case.id)
                break


@environment_check("predict-memory", severity=Severity.WARNING, subject=NnunetPrediction)
def memory(prediction: NnunetPrediction) -> Iterator[Finding]:
    """The largest cases fit into memory.

    nnU-Net holds a score for every class at every voxel, and each export worker resamples them as float64. A worker
    that is killed shows only as "Segmentation export worker died". It is an error where one case is far too large.

    Fix: Lower -nps, ask for more memory, or crop the largest images.
    """
    if prediction.memory is None or not prediction.cases:
        raise Skip("this machine's memory or the cases are not known")
    largest = prediction.cases[0]

    def needed(workers: int) -> float:
        exports = sum(case.export for case in prediction.cases[: max(1, workers)])
        return (workers + 2) * _PROCESS_BYTES + 2 * largest.scores + exports

    if needed(prediction.exports) > prediction.memory:
        fitting = next((count for count in range(prediction.exports, 0, -1) if needed(count) <= prediction.memory), 0)
        yield Finding(
            f"it is resampled to {by(largest.shape[::-1])}, and with -nps {prediction.exports} the prediction takes "
            f"about {size_text(needed(prediction.exports))}; the job has {size_text(prediction.memory)}",
            largest.image,
            fix=f"Add `-nps {fitting}`." if fitting else "Ask for more memory, or crop the image.",
            severity=Severity.ERROR if largest.export > _SURE_OF_MEMORY * prediction.memory else None,
            case=largest.id,
        )


@environment_check("predict-overwrite", severity=Severity.WARNING, subject=NnunetPrediction)
def overwrite(prediction: NnunetPrediction) -> Iterator[Finding]:
    """The prediction replaces no file in the output folder.

    nnU-Net overwrites labels of the same name without asking, and writes the model's dataset.json beside them.

    Fix: Name another folder with -o. --continue_prediction keeps the labels that are there.
    """
    if prediction.ending is None:
        raise Skip("the model could not be read", applies=True)
    if paths := prediction.overwritten:
        yield Finding(f"{counted(len(paths), 'file')} in {prediction.output} would be overwritten", *paths)
