"""Which pictures go on the page."""

import base64
from collections.abc import Sequence
from typing import NamedTuple

from preflight.model.picture import Picture, Pictures
from preflight.model.report import ReportedFinding
from preflight.reports.escaping import clipped
from preflight.reports.groups import CaseRow

MIN_BYTES = 1_500_000
"""Even a dataset whose table fills the page gets some pictures."""
_MARKUP_A_VIEW = 500
_FINDINGS_A_CARD = 4


class Card(NamedTuple):
    row: CaseRow
    picture: Picture

    @property
    def messages(self) -> list[tuple[ReportedFinding, str]]:
        return [(found, clipped(self.row.message(found), 400)) for found in self.row.findings[:_FINDINGS_A_CARD]]


class Gallery(NamedTuple):
    flagged: list[Card]
    sheet: list[Card]
    failures: dict[str, str]
    left_out: int
    """Flagged cases that could have been drawn."""


def arrange(rows: Sequence[CaseRow], pictures: Pictures | None, room: int) -> Gallery:
    """Take pictures in the order in which they were chosen, for as long as they fit in `room` bytes."""
    if pictures is None:
        return Gallery([], [], {}, 0)
    by_id = {row.case.id: row for row in rows}
    sheet = _fitting([Card(by_id[id], picture) for id, picture in pictures.sheet.items()], room // 3)
    room -= sum(map(_weight, sheet))
    flagged = _fitting([Card(by_id[id], picture) for id, picture in pictures.flagged.items()], room)
    drawable = sum(1 for row in rows if row.findings and row.volume)
    flagged.sort(key=lambda card: card.row.verdict != "fail")
    return Gallery(flagged, sheet, pictures.failures, drawable - len(flagged) - len(pictures.failures))


def data_url(content: bytes) -> str:
    kind = "png" if content.startswith(b"\x89PNG") else "jpeg"
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _fitting(cards: list[Card], room: int) -> list[Card]:
    for index, card in enumerate(cards):
        if (room := room - _weight(card)) < 0:
            return cards[:index]
    return cards


def _weight(card: Card) -> int:
    views = (*card.picture.views, *card.picture.by_header)
    text = [card.row.case.id, card.picture.source, *card.picture.legend, *(text for _, text in card.messages)]
    words = sum(len(part.encode(errors="replace")) + 150 for part in text)
    return words + sum((len(view.image) + len(view.overlay)) * 4 // 3 + _MARKUP_A_VIEW for view in views)
