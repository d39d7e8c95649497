"""Telling the end of a log from a few misdated rows beyond it.

Days are processed in order, so to process a stray's day is to pass over every day before it.
"""

import datetime as dt
from collections import deque
from collections.abc import Sequence
from itertools import groupby

from trinity_tf.runs.inbox import Piece
from trinity_tf.runs.records import DayRecord

_SMALL_SHARE = 0.1  # Of the largest of the recent days.
_RECENT_DAYS = 7
_DAYS_OF_A_NEW_NORMAL = 7  # So many small days in a row are a log that has shrunk.


def hold_strays(
    pieces: Sequence[Piece], history: Sequence[DayRecord], insisted_on: dt.date | None
) -> dict[dt.date, int]:
    """The days that must wait, with their rows: small ones after a gap, with no full day later.

    Their pieces are marked, so that they still wait when the gap before them has been filled.
    `pieces` are in order of day.
    """
    recent = deque((record.rows for record in history if record.rows), maxlen=_RECENT_DAYS)
    previous = history[-1].day if history else dt.date.min
    new = [piece for piece in pieces if piece.day > previous]
    held: dict[dt.date, int] = {}
    streak = 0
    for day, group in groupby(new, key=lambda piece: piece.day):
        own = list(group)
        rows = sum(piece.count_rows() for piece in own)
        follows_on = (day - previous).days == 1
        streak = streak + 1 if follows_on and held else 1
        is_small = rows <= _SMALL_SHARE * max(recent, default=0)
        is_apart = bool(held) or not follows_on or all(piece.is_stray() for piece in own)
        is_vouched_for = (
            day == insisted_on
            or streak >= _DAYS_OF_A_NEW_NORMAL
            or any(piece.source.unreadable for piece in own)  # Its size is unknown.
        )
        if is_small and is_apart and not is_vouched_for:
            held[day] = rows
        else:
            recent.extend([*held.values(), rows] if streak >= _DAYS_OF_A_NEW_NORMAL else [rows])
            held.clear()
        previous = day
    for piece in new:
        if piece.day in held:
            piece.mark_stray()
    return held
