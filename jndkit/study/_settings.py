"""The keys of `study.toml`, format 1. A mistake is reported by its key."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, Strict, ValidationError, model_validator

from .._errors import InputError, choices
from .._files import read_text
from ..stimuli._directions import PAPER_DIRECTIONS
from ..stimuli._protocol import GUARD

FORMAT = 1

Whole = Annotated[int, Strict(), Field(ge=0)]
Positive = Annotated[float, Strict(), Field(gt=0, allow_inf_nan=False)]
Name = Annotated[str, Field(min_length=1, max_length=100, pattern=r"^\S(.*\S)?$")]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise InputError(_explain(error.errors()[0])) from None

    # Without this mark pydantic would call __init__ for nested sections, and lose their keys.
    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]


class Viewing(_Section):
    """Viewing conditions: pixels per degree of visual angle, white in cd/m2, and the room's light.

    For pixels of pitch p seen from a distance D (same unit), there are D / (57.3 p) a degree.
    """

    pixels_per_degree: Positive = 40
    peak_luminance: Positive = 200
    ambient_lux: Annotated[float, Strict(), Field(ge=0, allow_inf_nan=False)] = 250  # an office


class Guard(_Section):
    """The guard rule: all `trials` guard answers must lie within `accept`, ends included."""

    trials: Annotated[Whole, Field(le=100)] = 4
    onset: Annotated[Whole, Field(ge=1, le=128)] = 20
    accept: tuple[Whole, Whole] = (18, 22)
    file: str | None = None

    @model_validator(mode="after")
    def _onset_is_accepted(self) -> Self:
        if not self.accept[0] <= self.onset <= self.accept[1]:
            raise ValueError(f"accept = {list(self.accept)} must include onset = {self.onset}")
        return self


class Picture(_Section):
    name: Name
    file: str
    eyes: list[tuple[Whole, Whole]] = []
    target: Whole | None = None


class OwnDirection(_Section):
    name: Name
    image: Name
    array: str | None = None
    adversarial: str | None = None
    frames: str | None = None
    limit: Annotated[Whole, Field(ge=1, le=10_000)] = 128

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if sum(source is not None for source in (self.array, self.adversarial, self.frames)) != 1:
            raise ValueError("give exactly one of array, adversarial and frames")
        if self.array is None and "limit" in self.model_fields_set:
            raise ValueError("limit goes with array only")
        return self


class Protocol(_Section):
    order: Literal["fixed", "per_participant"] = "fixed"
    practice: Annotated[bool, Strict()] = True
    steps_per_second: Annotated[Positive, Field(ge=1, le=60)] = 10
    min_screen: tuple[Whole, Whole] = (700, 500)
    max_participants: Annotated[Whole, Field(ge=1)] = 2000
    consent: str | None = None
    instructions: str | None = None
    completion_code: str = ""
    completion_url: Annotated[str, Field(pattern=r"^(https?://\S+)?$")] = ""


class Responses(_Section):
    file: str | None = None
    columns: dict[str, str] = {}
    simulate: str | None = None


class Settings(_Section):
    format: Whole
    title: str = ""
    seed: Whole = 0
    network: str = "auto"
    generator: Literal["modelfest"] | None = None
    directions: list[str] = []
    examples: list[tuple[str, str]] = []
    images: list[Picture] = []
    own_directions: list[OwnDirection] = []
    guard: Guard | None = None
    viewing: Viewing = Viewing()
    protocol: Protocol = Protocol()
    responses: Responses = Responses()

    @model_validator(mode="after")
    def _names_agree(self) -> Self:
        if self.generator:
            return self
        images = [picture.name for picture in self.images]
        for name in self.directions:
            if name not in PAPER_DIRECTIONS:
                raise ValueError(f"directions: unknown {name!r}. {choices(name, PAPER_DIRECTIONS)}")
        for number, own in enumerate(self.own_directions, start=1):
            if own.image not in images:
                remedy = choices(own.image, images)
                raise ValueError(f"own_directions[{number}].image: unknown {own.image!r}. {remedy}")
            if own.name.casefold() == GUARD:
                raise ValueError(f"own_directions[{number}].name: {GUARD!r} is kept for guards")
        rays = self.rays
        # Response files are matched without regard to letter case.
        for key, names in (("images", images), ("directions", ["/".join(ray) for ray in rays])):
            seen = set()
            for name in names:
                if name.casefold() in seen:
                    raise ValueError(f"{key}: {name!r} occurs twice. Rename or remove one")
                seen.add(name.casefold())
        if not rays:
            raise ValueError("images, directions: the study needs at least one of each")
        for example in self.examples:
            if example not in rays:
                raise ValueError(
                    f"examples: {list(example)} is no image and direction of the study"
                )
        return self

    @property
    def rays(self) -> list[tuple[str, str]]:
        """Every (image, direction). The Eye direction exists only where eyes are given."""
        return [
            (picture.name, name)
            for picture in self.images
            for name in [
                *(name for name in self.directions if name != "M_Red_Eye" or picture.eyes),
                *(own.name for own in self.own_directions if own.image == picture.name),
            ]
        ]


def read_settings(file: Path) -> Settings:
    try:
        values = tomllib.loads(read_text(file, limit=10_000_000))
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{file} is not valid TOML: {error}. Use straight quotes, a decimal point, and "
            "forward slashes in paths."
        ) from None
    if (version := values.get("format")) != FORMAT:
        later = isinstance(version, int) and version > FORMAT
        remedy = (
            "A later jndkit wrote it: upgrade" if later else f"Write format = {FORMAT} at the top"
        )
        raise InputError(
            f"{file}: format is {'missing' if version is None else repr(version)}. {remedy}."
        )
    try:
        return Settings(**values)
    except InputError as error:
        raise InputError(f"{file}: {error}") from None


def _explain(error: Mapping[str, Any]) -> str:
    key = "".join(f"[{p + 1}]" if isinstance(p, int) else f".{p}" for p in error["loc"])[1:]
    if error["type"] == "extra_forbidden":
        name = error["loc"][-1]
        sections = {"images": Picture, "own_directions": OwnDirection, "guard": Guard}
        sections |= {"viewing": Viewing, "protocol": Protocol, "responses": Responses}
        if len(error["loc"]) > 1 and name in Settings.model_fields:
            return f"{key}: unknown key here. Move it above the first [section]."
        section: Any = sections.get(error["loc"][0], Settings)
        return f"{key}: unknown key. {choices(name, section.model_fields)}"
    if error["type"] == "missing":
        return f"{key}: missing. Add it."
    if error["type"] == "value_error":
        reason = str(error["ctx"]["error"])
        return (f"{key}: " if key else "") + reason + ("" if reason[-1] in ".?" else ".")
    return f"{key}: got {error['input']!r}. {error['msg']}."
