"""Facts about nnU-Net's folders and commands."""

from preflight.model.nnunet.preprocessed import Preprocessed

__all__ = ["Preprocessed"]
