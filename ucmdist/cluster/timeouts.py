"""How long a run waits for its workers, and they for it. A profile sets these under [timeouts]."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

_Seconds = Annotated[float, Field(ge=5, allow_inf_nan=False)]


class Timeouts(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    silence: _Seconds = 45.0
    """A worker that is not heard loses its blocks, and one that hears no driver ends."""
    connect: _Seconds = 90.0
    """Until a run whose workers cannot reach it ends."""
    start: _Seconds = 600.0
    """For a job's workers to start, and for lost contact to come back."""
