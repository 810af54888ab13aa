"""Which pictures go on the page."""

import base64
from collections.abc import Callable, Sequence
from typing import NamedTuple

from markupsafe import Markup

from preflight.model.picture import CasePictures, Picture, Pictures
from preflight.reports.groups import CaseRow

_CARDS = 8


class Gallery(NamedTuple):
    stored: list[Markup]
    """The pictures of each case, which the page's script shows when they are asked for."""
    typical: list[tuple[str, Picture]]
    cards: list[tuple[CaseRow, Picture]]
    """The first flagged cases, which stand on the page itself."""
    drawn: int
    left_out: int
    """Cases that could have been drawn."""
    failed: list[tuple[str, str]]


def arrange(
    rows: Sequence[CaseRow],
    pictures: Pictures,
    room: int,
    markup: Callable[[int, CaseRow, CasePictures, int | None], Markup],
) -> Gallery:
    """Take the cases in the order in which they were chosen, for as long as their `markup` fits in `room` bytes."""
    places = {row.case.id: index for index, row in enumerate(rows)}
    typical = {key: number for number, key in enumerate(pictures.typical)}
    cards: list[tuple[CaseRow, Picture]] = []
    stored, drawn = [], 0
    room -= sum(map(_encoded_size, pictures.typical.values()))
    for id, own in pictures.cases.items():
        row = rows[places[id]]
        text = markup(places[id], row, own, typical[own.typical] if own.typical else None)
        if (room := room - len(text)) < 0:
            break
        stored.append(text)
        drawn += bool(own.own)
        if own.own and row.findings and len(cards) < _CARDS:
            cards.append((row, own.own[0]))
            room -= _encoded_size(own.own[0])
    return Gallery(
        stored=stored,
        typical=[(id, picture) for (id, _), picture in pictures.typical.items()],
        cards=cards,
        drawn=drawn,
        left_out=sum(1 for row in rows if row.volume) - len(stored),
        failed=[(id, why) for id, own in pictures.cases.items() for why in own.failures],
    )


def _encoded_size(picture: Picture) -> int:
    return sum(len(view.image) + len(view.overlay) for view in picture.views) * 4 // 3


def data_url(content: bytes) -> Markup:
    kind = "png" if content.startswith(b"\x89PNG") else "webp"
    return Markup(f"data:image/{kind};base64,{base64.b64encode(content).decode()}")
