"""The `job` key."""

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from rayform.spec.declarations import ALL, OnChange
from rayform.spec.values import Count, Model, Text, matching


class Job(Model):
    run: Annotated[Text, matching(r"(?s).*\S.*", "a command"), OnChange.LIVE, ALL]
    """A Bash command. It runs on the head as a Ray job, and on a cloud or `local` it starts in the home folder."""
    retries: Annotated[Count, Field(le=100), OnChange.LIVE, ALL] = 0
    """How many more times to run it if it fails."""
    then: Annotated[Literal["shutdown", "keep"], OnChange.LIVE, ALL] = "shutdown"
    """What becomes of the cluster when the job has ended: `shutdown` or `keep`."""

    @model_validator(mode="before")
    @classmethod
    def _a_command_stands_for_it(cls, data: Any) -> Any:
        return {"run": data} if isinstance(data, str) else data
