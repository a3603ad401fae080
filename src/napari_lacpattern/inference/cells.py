"""A map cell is one byte: its class in the low four bits and its standing in the high four."""

from __future__ import annotations

import numpy as np

LABEL_BITS = np.uint8(0x0F)
STATE_BITS = np.uint8(0xF0)


class State:
    """Bytes rather than an enum, which numpy would widen to 64 bits along with the whole map."""

    GLASS = np.uint8(0x00)
    WAITING = np.uint8(0x10)
    UNREAD = np.uint8(0x20)
    PROVISIONAL = np.uint8(0x30)
    FINAL = np.uint8(0x40)
    DRAWN = np.uint8(0x50)
    ACCEPTED = np.uint8(0x60)
    IMPORTED = np.uint8(0x70)


BY_A_PERSON = {State.DRAWN: "drawn", State.ACCEPTED: "accepted", State.IMPORTED: "imported"}
