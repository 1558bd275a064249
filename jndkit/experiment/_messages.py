"""What the browser sends to the server."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from ..stimuli.rays import MAX_STEPS

Scale = Annotated[int, Field(ge=0, le=MAX_STEPS)]
Count = Annotated[int, Field(ge=0, le=10**10)]
Measured = Annotated[float, Field(gt=0, le=100_000)]


class Enrolment(BaseModel):
    """The parameters in the address that a participant opened."""

    query: Annotated[dict[str, str], Field(max_length=50)] = {}


class Conditions(BaseModel):
    """What every answer records of the screen and of the time taken."""

    model_config = ConfigDict(extra="forbid")

    duration_ms: Count
    screen_width: Count
    screen_height: Count
    pixel_ratio: Annotated[float, Field(gt=0, le=100)]
    zoom: Count
    gamut: Literal["srgb", "p3", "rec2020"] | None = None
    distance_cm: Measured | None = None
    pixels_per_degree: Measured | None = None


class Adjustment(Conditions):
    """An answer by adjustment. `path` has (milliseconds, scale) for each step shown."""

    scale: Scale
    gave_up: bool
    largest_scale: Scale
    path: Annotated[list[tuple[Count, Scale]], Field(max_length=20_000)]

    @model_validator(mode="after")
    def _scale_was_shown(self) -> Self:
        never_shown = self.scale > self.largest_scale
        gave_up_below_largest = self.gave_up and self.scale != self.largest_scale
        if never_shown or gave_up_below_largest:
            raise ValueError("scale does not fit largest_scale")
        return self


class Choice(Conditions):
    """The answer to a forced choice. The server alone knows whether it is correct."""

    chosen: Literal["left", "right"]
