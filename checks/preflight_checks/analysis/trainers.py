"""What each trainer does with a dataset. Checks ask for a property, and never for a name."""

from typing import NamedTuple

from preflight import Dataset


class Trainer(NamedTuple):
    self_configuring: bool = False
    """It casts every array, takes one channel a file, and chooses the normalisation by the channel's name."""
    own_readers: bool = False
    """nnU-Net's readers and preprocessing open the files."""
    chooses_reader: bool = False
    """dataset.json may name the reader and the file ending, and that reader rejects the least difference in spacing."""
    named_labels: bool = False
    """Its dataset.json is that of nnU-Net v2: labels by name, with regions and "ignore", a count and a file ending."""
    makes_folds: bool = False
    """Without splits it draws five folds at random."""
    world_space: bool = False
    """It resamples an image and its label each by its own header."""
    detects: bool = False
    """Masks hold instance ids, JSON files give their classes from 0, and it needs its own CUDA extension."""
    compiles: bool = False
    """It calls torch.compile, and augments in worker processes of its own."""
    channel_key: str | None = None
    """The manifest's key for the channel names."""


_TRAINERS = {
    None: Trainer(),
    "nnunet": Trainer(
        self_configuring=True,
        own_readers=True,
        chooses_reader=True,
        named_labels=True,
        makes_folds=True,
        compiles=True,
        channel_key="channel_names",
    ),
    "nnunet-v1": Trainer(self_configuring=True, own_readers=True, makes_folds=True, channel_key="modality"),
    "nndetection": Trainer(self_configuring=True, world_space=True, detects=True, channel_key="modalities"),
    "monai": Trainer(world_space=True),
}


def trainer_of(dataset: Dataset) -> Trainer:
    """One that a plugin's layout names, and that is unknown here, has no special property."""
    return _TRAINERS.get(dataset.trainer, _TRAINERS[None])
