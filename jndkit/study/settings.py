"""The keys of `study.toml`, format 2, which adds to format 1. A mistake names its key."""

import tomllib
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, Strict, model_validator

from ..core import InputError, Viewing, choices, read_text
from ..core.applications import provided
from ..core.settings import Positive, Section, Whole
from ..stimuli.directions import PAPER_DIRECTIONS
from ..stimuli.protocol import GUARD

FORMAT = 2
TASKS = ("adjustment", "forced-choice")

Name = Annotated[str, Field(min_length=1, max_length=100, pattern=r"^\S(.*\S)?$")]
Step = Annotated[Whole, Field(ge=1, le=10_000)]
Address = Annotated[str, Field(pattern=r"^(https?://\S+)?$")]


class Guard(Section):
    """The guard rule: all `trials` guard answers must lie within `accept`, ends included.

    In a forced choice the guards are catch trials, and at most `misses` of them may be wrong.
    """

    trials: Annotated[Whole, Field(le=100)] = 4
    onset: Annotated[Whole, Field(ge=1, le=128)] = 20
    accept: tuple[Whole, Whole] = (18, 22)
    file: str | None = None
    misses: Whole = 1

    @model_validator(mode="after")
    def _onset_is_accepted(self) -> Self:
        if not self.accept[0] <= self.onset <= self.accept[1]:
            raise ValueError(f"accept = {list(self.accept)} must include onset = {self.onset}")
        return self


class Picture(Section):
    name: Name
    file: str
    eyes: list[tuple[Whole, Whole]] = []
    target: Whole | None = None


class OwnDirection(Section):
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


class Protocol(Section):
    order: Literal["fixed", "per_participant"] = "fixed"
    practice: Annotated[bool, Strict()] = True
    steps_per_second: Annotated[Positive, Field(ge=1, le=60)] = 10
    min_screen: tuple[Whole, Whole] = (700, 500)
    max_participants: Annotated[Whole, Field(ge=1)] = 2000
    consent: str | None = None
    instructions: str | None = None
    completion_code: str = ""
    completion_url: Address = ""
    decline_url: Address = ""
    contact: str = ""
    task: Literal["adjustment", "forced-choice"] = "adjustment"
    trials_per_ray: Annotated[Step, Field(le=1000)] = 40
    scales: list[Step] = []
    pairs: list[tuple[str, str, Step]] = []
    repeats: Annotated[Step, Field(le=1000)] = 10
    measure_screen: Annotated[bool, Strict()] = False
    distance_cm: Annotated[Positive, Field(ge=10, le=1000)] | None = None
    magnification: Annotated[Step, Field(le=64)] = 1
    width_degrees: Annotated[Positive, Field(le=60)] | None = None

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if self.scales and self.pairs:
            raise ValueError("give scales or pairs, not both")
        if (self.scales or self.pairs) and not self.forced_choice:
            raise ValueError('scales and pairs go with task = "forced-choice"')
        if self.width_degrees and self.magnification > 1:
            raise ValueError("give magnification or width_degrees, not both")
        return self

    @property
    def forced_choice(self) -> bool:
        return self.task == "forced-choice"

    @property
    def of_pairs(self) -> bool:
        """One strength on each ray gives no threshold. Such a study is analysed by attack."""
        return self.forced_choice and len(self.scales) == 1

    @property
    def measures_screen(self) -> bool:
        """A stated distance and a size in degrees are of use only on a screen of known size."""
        return bool(self.measure_screen or self.distance_cm or self.width_degrees)


class Responses(Section):
    file: str | None = None
    columns: dict[str, str] = {}
    simulate: str | None = None


class Settings(Section):
    format: Whole
    title: str = ""
    seed: Whole = 0
    network: str = "auto"
    generator: str | None = None  # the data set that gives the rays and answers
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
        if self.generator is not None:
            generators = provided("generators")()
            if self.generator in generators:
                return self
            remedy = choices(self.generator, generators)
            raise ValueError(f"generator: unknown {self.generator!r}. {remedy}")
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
        for image, direction, _ in self.protocol.pairs:
            if (image, direction) not in rays:
                raise ValueError(f"protocol.pairs: the study has no ray {[image, direction]}")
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
    if (version := values.get("format")) not in range(1, FORMAT + 1):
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
