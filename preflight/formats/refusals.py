"""The refusals that several formats share."""

from preflight.model.plugin import Unreadable


def damaged(reason: str) -> Unreadable:
    return Unreadable("corrupt", f"the header is damaged: {reason}")
