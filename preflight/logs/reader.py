"""Read a whole log, once, in bounded memory."""

import itertools
from collections.abc import Iterable

from preflight.logs import events, lines, snippet
from preflight.logs.sieve import Sieve
from preflight.logs.table import symptoms
from preflight.model.log import TrainingLog


def read_log(blocks: Iterable[bytes]) -> TrainingLog:
    """`blocks` end at the ends of lines."""
    phrases = [*events.PHRASES, *snippet.PHRASES, *(phrase for symptom in symptoms() for phrase in symptom.text)]
    marks = [phrase for symptom in symptoms() if symptom.role in ("start", "finish") for phrase in symptom.text]
    sieve, found, convolution = Sieve(phrases, marks), events.Events(), snippet.Snippet()
    done, unfinished = 0, False
    for block in filter(None, blocks):
        telling = sieve.sift(block)
        following = found.wants_next(done)
        if telling or following:
            position = itertools.count()
            # As for grep, only LF counts as a new line; CR redraws a progress bar.
            for number, whole in enumerate(block.split(b"\n"), done + 1):
                for raw in whole.split(b"\r"):
                    if next(position) in telling or following:
                        rank, pieces = lines.unwrap(raw)
                        for piece in pieces:
                            convolution.read(piece)
                            found.read(number, rank, piece)
                        following = found.wants_next(number) and raw.count(b"%|") == 0
        done += block.count(b"\n")
        unfinished = not block.endswith(b"\n")
    return TrainingLog(lines=done + unfinished, events=found.result(), conv_shape=convolution.conv_shape)
