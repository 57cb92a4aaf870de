"""Points written as the 32-bit words that the tiles read."""

from .isa import ISA
from .jit import f32s, helper, i32s, kernel
from .records import INT8_PAIRS, INT16, piece_at

PANEL_ROWS = ISA.panel_rows


@helper
def write_words(
    piece_address: int, point: int, out: int, stride: int, sign: int, shift: int
) -> tuple[int, int, int, int]:
    """Write `shift + sign * value` for each whole number of a point, or its floats as they are.

    Returns the sum of the values, and of their squares, in the low and high halves of the words.
    """
    piece, words, values = piece_at(piece_address), i32s(out), f32s(point)
    kind, width = piece.kind, piece.width
    low = low_square = high = high_square = 0
    for word in range(piece.n_words):
        if kind < INT16:
            words[word * stride] = i32s(point)[word]
            continue
        first = word * (2 if kind == INT16 else 4)
        a = int(values[first])
        b = int(values[first + 1]) if first + 1 < width else 0
        low, low_square = low + a + b, low_square + a * a + b * b
        if kind == INT16:
            words[word * stride] = (sign * a & 0xFFFF) | sign * b << 16
            continue
        c = int(values[first + 2]) if first + 2 < width else 0
        d = int(values[first + 3]) if first + 3 < width else 0
        high, high_square = high + c + d, high_square + c * c + d * d
        words[word * stride] = (
            (shift + sign * a & 0xFF)
            | (shift + sign * b & 0xFF) << 8
            | (shift + sign * c & 0xFF) << 16
            | shift + sign * d << 24
        )
    return low, low_square, high, high_square


@kernel
def pack_rows(piece_address: int, points: int, first: int, count: int) -> None:
    """Write `count` float32 points to the panels, from slot `first` on.

    A query's words hold `query_offset - q`, so a row starts from |x|^2 / 2 less what that offset
    will add. Rounding the half down keeps the score a lower bound.
    """
    piece = piece_at(piece_address)
    for row in range(count):
        panel, lane = (first + row) // PANEL_ROWS, (first + row) % PANEL_ROWS
        head = piece.panels + 4 * (panel * (piece.n_words + 1) * PANEL_ROWS + lane)
        low, low_square, high, high_square = write_words(
            piece_address, points + 4 * row * piece.width, head + 4 * PANEL_ROWS, PANEL_ROWS, 1, 0
        )
        low = (low_square >> 1) - piece.query_offset * low
        high = (high_square >> 1) - piece.query_offset * high
        i32s(head)[0] = (low & 0xFFFF) | high << 16 if piece.kind == INT8_PAIRS else low + high
