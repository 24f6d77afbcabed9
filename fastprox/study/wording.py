"""Numbers and lists as a sentence would give them."""

from __future__ import annotations

import math
from collections.abc import Sequence

_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_MINUS, _TIMES = "\N{MINUS SIGN}", "\xa0\N{MULTIPLICATION SIGN}\xa0"


def number(value: float, digits: int = 2) -> str:
    """To `digits` significant digits, with a power of ten if it is very large or small."""
    value = float(value)
    if not math.isfinite(value):
        return "infinite"
    mantissa, exponent = f"{value:.{digits - 1}e}".split("e")
    if value == 0 or -4 < int(exponent) < 7:
        text = f"{float(f'{mantissa}e{exponent}'):,.{max(digits - 1 - int(exponent), 0)}f}"
        text = text.rstrip("0").rstrip(".") if "." in text else text
    else:
        power = "10" + str(int(exponent)).translate(_SUPERSCRIPTS)
        mantissa = mantissa.rstrip("0").rstrip(".") if "." in mantissa else mantissa
        text = power if mantissa == "1" else f"{mantissa}{_TIMES}{power}"
    return text.replace("-", _MINUS)


def duration(seconds: float) -> str:
    """To three digits, in a unit that suits."""
    if not math.isfinite(seconds):
        return "not reached"
    units = ((1.0, "s"), (1e-3, "ms"), (1e-6, "µs"))
    size, unit = next((pair for pair in units if seconds >= pair[0]), (1e-9, "ns"))
    return f"{number(seconds / size, 3)} {unit}"


def listed(items: Sequence[str]) -> str:
    """Such as "a, b and c"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def relative(
    value: float, other: float, lower: str, higher: str, same: str, noise: float = 1.25
) -> str:
    """Such as "3 times lower", or `same` if the two differ by less than the factor `noise`."""
    if value < other / noise:
        return (
            f"{number(other / value)} times {lower}"
            if value and other < math.inf
            else f"far {lower}"
        )
    if value > other * noise:
        return (
            f"{number(value / other)} times {higher}"
            if other and value < math.inf
            else f"far {higher}"
        )
    return same
