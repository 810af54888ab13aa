"""The colours of classes, which the pictures and the HTML report share."""

PALETTE = (
    "#ff5a4f",
    "#3ddc84",
    "#4da3ff",
    "#ffd23f",
    "#2fe0e0",
    "#ff9636",
    "#b388ff",
    "#b6e63b",
    "#8fd3ff",
    "#ff8fb1",
    "#d9a066",
)
NOT_FINITE = "#ff00ff"


def class_colour(value: int) -> str:
    return PALETTE[(value - 1) % len(PALETTE)]
