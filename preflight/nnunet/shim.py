"""Lets `nnUNetv2_plan_and_preprocess -fpe PreflightFingerprintExtractor` scan the data first.

`preflight nnunet install-hook` copies this file into nnU-Net, and `preflight nnunet uninstall-hook` removes it.
nnU-Net imports it whenever it looks for a planner, so it must import without preflight. It is safe to delete.
"""

from typing import Any

from nnunetv2.experiment_planning.dataset_fingerprint.fingerprint_extractor import DatasetFingerprintExtractor
from nnunetv2.utilities.dataset_name_id_conversion import maybe_convert_to_dataset_name


class PreflightFingerprintExtractor(DatasetFingerprintExtractor):  # type: ignore[misc]
    def __init__(self, dataset_name_or_id: "str | int", *arguments: Any, **options: Any) -> None:
        try:
            from preflight.nnunet.hook import Hook
        except ImportError as error:
            raise SystemExit(f"{type(self).__name__} needs medpreflight installed here ({error})") from None
        # Before nnU-Net's constructor, which crashes on a bad dataset.json.
        self._preflight = Hook(str(maybe_convert_to_dataset_name(dataset_name_or_id)))
        super().__init__(dataset_name_or_id, *arguments, **options)

    def run(self, overwrite_existing: bool = False) -> Any:
        with self._preflight.fingerprinting(clean=overwrite_existing):
            return super().run(overwrite_existing)
