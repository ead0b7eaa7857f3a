"""A job's record."""

from dataclasses import dataclass, field
from typing import Any, Literal

State = Literal["queued", "running", "done", "failed", "cancelled"]


@dataclass(frozen=True)
class Job:
    """A job as it stood at one moment. `record` is all that the daemon said of it."""

    id: str
    kind: str
    state: State
    output: str | None
    error: str | None
    progress: dict[str, Any] = field(repr=False)
    summary: dict[str, Any] = field(repr=False)
    record: dict[str, Any] = field(repr=False)

    @property
    def finished(self) -> bool:
        return self.state not in ("queued", "running")


def job_of(record: dict[str, Any]) -> Job:
    get = record.get
    return Job(
        record["id"],
        record["kind"],
        record["state"],
        get("output"),
        get("error"),
        get("progress", {}),
        get("summary", {}),
        record,
    )
