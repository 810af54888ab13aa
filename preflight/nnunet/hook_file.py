"""Put the shim into nnU-Net's package, the only place where nnU-Net looks for it, and take it out again."""

import os
from pathlib import Path

from preflight.model.errors import UsageError
from preflight.nnunet.installation import Installation

_SHIM = Path(__file__).with_name("shim.py")


def install(nnunet: Installation) -> Path:
    if not nnunet.has_preflight:
        raise UsageError(
            f"the hook runs inside nnU-Net, and {nnunet.python} has no preflight: install medpreflight there, "
            "or use `preflight nnunet plan`, which needs no hook"
        )
    target = _place(nnunet)
    # nnU-Net imports every module that it meets, so half a file would break all planning.
    draft = target.with_suffix(f".{os.getpid()}.part")
    try:
        draft.write_bytes(_SHIM.read_bytes())
        draft.replace(target)
    except OSError as error:
        if os.path.exists(draft):
            draft.unlink()
        raise UsageError(f"cannot write {target}: {error.strerror}. `preflight nnunet plan` needs no hook.") from None
    return target


def uninstall(nnunet: Installation) -> Path | None:
    """None where it was not installed."""
    target = _place(nnunet)
    if not target.exists():
        return None
    try:
        for path in (target, *target.parent.glob(f"__pycache__/{target.stem}.*.pyc")):
            path.unlink()
    except OSError as error:
        raise UsageError(f"cannot remove {error.filename}: {error.strerror}") from None
    return target


def _place(nnunet: Installation) -> Path:
    return nnunet.package / "experiment_planning" / "dataset_fingerprint" / "preflight_hook.py"
