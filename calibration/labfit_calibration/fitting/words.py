"""Blocks in plain words."""

from labfit.model.blocks import Curve, Filter
from labfit.settings import si

ORDERS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth")


def order_words(order: int) -> str:
    """Such as "a third-order" and "an eighth-order"."""
    word = ORDERS[order - 1] if order <= len(ORDERS) else f"{order}th"
    return f"{'an' if order in (8, 11, 18) else 'a'} {word}-order"


def filter_words(block: Filter) -> list[str]:
    """Such as "a third-order low-pass at 810 kHz" and "an echo of 6% after 240 ns"."""
    found = []
    if block.poles:
        kind, corner = order_words(block.order), block.corner
        text = f"{kind} low-pass at {si(corner, 'Hz', 2)}" if corner < 1e30 else f"{kind} filter"
        zeros = sum(zero.order for zero in block.zeros)
        found.append(text + f" with {zeros} zero{'s' * (zeros > 1)}" * bool(zeros))
    if block.high_pass:
        found.append(f"a high-pass at {si(block.high_pass, 'Hz', 2)}")
    for echo in block.echoes:
        kind = "an echo" if echo.share > 0 else "an inverted echo"
        found.append(f"{kind} of {100 * abs(echo.share):.2g}% after {si(echo.delay, 's', 2)}")
    return found


def curve_words(curve: Curve, unit: str) -> list[str]:
    found = [f"saturation at {curve.limit:.3g} {unit}"] * bool(curve.limit)
    return found + [f"a bent curve, as a spline of {len(curve.knots)} knots"] * bool(curve.knots)


def listed(phrases: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(phrases[:-1]), *phrases[-1:]]))
