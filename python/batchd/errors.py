"""The exceptions. Each keeps its arguments in `args`, so that it can cross a process pool."""

from typing import Any

from .jobs import Job


class BatchdError(Exception):
    """The base of this package's exceptions. Its text is its first argument."""

    def __str__(self) -> str:
        return str(self.args[0])


class Unreachable(BatchdError, ConnectionError):
    """No daemon answers, or it went away and stayed away."""


class Timeout(BatchdError, TimeoutError):
    """The daemon was silent for too long, or a job had not finished in time."""


class DaemonError(BatchdError):
    """The daemon refused or failed a request. The text is its own."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message, status)
        self.status = status


class InvalidRequest(DaemonError, ValueError):
    """The request is wrong as written: 400, 403, 409, 413 or 422."""


class AuthError(DaemonError):
    """The token is missing or wrong: 401."""


class NotFound(DaemonError, LookupError):
    """There is no such model or job: 404."""


class Busy(DaemonError):
    """The daemon still answered 429 or 503 when the client's patience ended."""


class RowErrors(BatchdError):
    """Some inputs failed. `errors` has their messages by index, and `values` the whole result, with NaN for them."""

    def __init__(self, errors: dict[int, str], values: Any) -> None:
        super().__init__(errors, values)
        self.errors, self.values = errors, values

    def __str__(self) -> str:
        index, message = next(iter(self.errors.items()))
        return f"{len(self.errors)} of {len(self.values)} inputs failed; at index {index}: {message}"


class JobFailed(BatchdError):
    """A job that was waited for failed, or was cancelled."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.job = job

    def __str__(self) -> str:
        job = self.job
        return f"{job.kind} job {job.id} " + ("was cancelled" if job.state == "cancelled" else f"failed: {job.error}")


class FormatError(BatchdError, ValueError):
    """A file is damaged, of another kind, or from a newer batchd."""
