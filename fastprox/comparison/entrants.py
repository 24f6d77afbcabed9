"""What takes part in a race: methods and black boxes, under labels."""

from __future__ import annotations

import dataclasses
import itertools
import numbers
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from fastprox import checks
from fastprox.comparison.black_box import BlackBox
from fastprox.methods import Method

Entrant = Method | BlackBox
Entrants = Mapping[str, Entrant] | Iterable[Entrant] | Entrant

_SHORT_NAMES = {
    "ProximalGradient": "PG",
    "AcceleratedProximalGradient": "APG",
    "CoordinateGradient": "CG",
    "AcceleratedCoordinateGradient": "ACG",
    "StochasticGradient": "SG",
}


def _settings(entrant: Entrant) -> dict[str, Any]:
    """The settings that are single numbers or words."""
    settings = {field.name: getattr(entrant, field.name) for field in dataclasses.fields(entrant)}
    settings |= dict(settings.pop("parameters", None) or {})
    simple = (str, numbers.Real, type(None))
    return {
        k: v if isinstance(v, simple) else "..." for k, v in settings.items() if not callable(v)
    }


def short_name(entrant: Entrant) -> str:
    """A name that does not depend on the user's label, such as "APG restart" or "CG 1/L"."""
    kind = type(entrant).__name__
    name, settings = _SHORT_NAMES.get(kind, kind), _settings(entrant)
    if isinstance(entrant, BlackBox):
        return getattr(entrant.function, "__name__", kind).strip("<>")
    if name == "APG" and settings["restart"]:
        return "APG restart"
    if name == "APG" and settings["momentum"] != "nesterov":
        return "APG strongly convex"
    if name == "CG" and settings["step"] == "global":
        return "CG 1/L"
    return str(settings.get("name") or name)


def describe(entrant: Entrant) -> dict[str, Any]:
    """What a saved curve keeps of its method."""
    return {
        "name": short_name(entrant),
        "type": type(entrant).__name__,
        "settings": _settings(entrant),
        "random": bool(entrant.random),
    }


def _checked(entrant: Any, where: str) -> Entrant:
    if isinstance(entrant, Method | BlackBox):
        return entrant
    hint = "Wrap a plain function as BlackBox(function)."
    if isinstance(entrant, type) and issubclass(entrant, Method):
        hint = f"Call the class: {entrant.__name__}()."
    raise TypeError(f"{where} must be a method or a BlackBox, got {entrant!r}. {hint}")


def labelled(methods: Entrants) -> dict[str, Entrant]:
    """The entrants by label. Those that come without one get their short name."""
    if isinstance(methods, Mapping):
        entrants = {str(k): _checked(v, f"methods[{k!r}]") for k, v in methods.items()}
        if len(entrants) < len(methods):
            raise ValueError("methods has two labels that read the same")
    else:
        entrants = {}
        many = isinstance(methods, Iterable) and not isinstance(methods, str)
        listed: Any = methods if many else [methods]
        for entrant in listed:
            name = short_name(_checked(entrant, "each of methods"))
            labels = itertools.chain([name], (f"{name} #{n}" for n in itertools.count(2)))
            entrants[next(label for label in labels if label not in entrants)] = entrant
    if not entrants:
        raise ValueError("methods is empty")
    return entrants


def grid(
    make: Callable[..., Entrant], label: str | None = None, /, **settings: Any
) -> dict[str, Entrant]:
    """`make(**choice)` for each choice among the `settings` that are lists, under labels."""
    varied = {
        name: list(values)
        for name, values in settings.items()
        if isinstance(values, Iterable) and not isinstance(values, str)
    }
    entrants: dict[str, Entrant] = {}
    for values in itertools.product(*varied.values()):
        choice = dict(zip(varied, values, strict=True))
        entrant = _checked(make(**settings | choice), "what grid makes")
        for form in (".3g", ""):
            shown = (
                f"{k}={v:{form}}" if isinstance(v, float) else f"{k}={v}" for k, v in choice.items()
            )
            name = " ".join([label or short_name(entrant), *shown])
            if name not in entrants:
                break
        entrants[name] = entrant
    return entrants


def seed_list(seeds: int | Iterable[int]) -> list[int]:
    """The seeds themselves, from their number or from a list."""
    if not isinstance(seeds, Iterable):
        return list(range(checks.whole(seeds, "seeds", 1)))
    listed = [checks.whole(seed, "seeds") for seed in seeds]
    if not listed or len(set(listed)) < len(listed):
        raise ValueError(f"seeds must be a count, or a list with no repeats; got {listed}")
    return listed
