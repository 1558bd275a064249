"""Checked settings, whose mistakes are reported by key; and the viewing conditions."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, get_args

from pydantic import BaseModel, ConfigDict, Field, Strict, ValidationError

from .errors import InputError, choices

if TYPE_CHECKING:
    from pydantic_core import ErrorDetails

Whole = Annotated[int, Strict(), Field(ge=0)]
Positive = Annotated[float, Strict(), Field(gt=0, allow_inf_nan=False)]


class Section(BaseModel):
    """A group of settings. It cannot be changed, and a mistake in it is an `InputError`."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    def __init__(self, /, **values: object) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise InputError(_explain(type(self), error.errors()[0])) from None

    # Without this mark pydantic would call __init__ for nested sections, and lose their keys.
    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]


class Viewing(Section):
    """The conditions under which pictures are seen. The measures that model vision need them.

    Parameters
    ----------
    pixels_per_degree : float, default 40
        How many of the picture's pixels span one degree of visual angle. For pixels of pitch p,
        seen from a distance D in the same unit, it is D / (57.3 p).
    peak_luminance : float, default 200
        The luminance of the screen's white, in cd/m².
    ambient_lux : float, default 250
        The light that falls on the screen, in lux. The default is that of an office.

    Examples
    --------
    >>> Viewing(pixels_per_degree=60)
    Viewing(pixels_per_degree=60.0, peak_luminance=200, ambient_lux=250)
    """

    pixels_per_degree: Positive = 40
    peak_luminance: Positive = 200
    ambient_lux: Annotated[float, Strict(), Field(ge=0, allow_inf_nan=False)] = 250


def with_pixels_per_degree(viewing: Viewing, pixels_per_degree: float) -> Viewing:
    """The same screen and room, with the picture at another size."""
    return Viewing(
        pixels_per_degree=pixels_per_degree,
        peak_luminance=viewing.peak_luminance,
        ambient_lux=viewing.ambient_lux,
    )


def _explain(section: type[Section], error: "ErrorDetails") -> str:
    """One of pydantic's errors as a sentence that starts with the key."""
    key = _spelled(error["loc"])
    if error["type"] == "extra_forbidden":
        return f"{key}: {_explain_unknown(section, error['loc'])}"
    if error["type"] == "missing":
        return f"{key}: missing. Add it."
    if error["type"] == "value_error":  # from one of jndkit's own validators
        reason = str(error["ctx"]["error"])
        if not reason.endswith((".", "?")):
            reason += "."
        return f"{key}: {reason}" if key else reason
    return f"{key}: got {error['input']!r}. {error['msg']}."


def _spelled(path: Sequence[int | str]) -> str:
    """`images[2].file` for the path ("images", 1, "file"): people count from 1."""
    parts = [f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in path]
    return "".join(parts).removeprefix(".")


def _explain_unknown(section: type[Section], path: Sequence[int | str]) -> str:
    name = path[-1]
    if len(path) == 1:
        return f"unknown key. {choices(name, section.model_fields)}"
    if name in section.model_fields:
        return "unknown key here. Move it above the first [section]."
    # The key stands in an inner section, whose type is `Inner`, `list[Inner]` or `Inner | None`.
    inner: Any = section.model_fields[str(path[0])].annotation
    if get_args(inner):
        inner = get_args(inner)[0]
    return f"unknown key. {choices(name, inner.model_fields)}"
