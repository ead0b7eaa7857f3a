"""Reads a suite's history."""

import warnings
from dataclasses import dataclass, fields
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from ._tables import PathLike, check_version, reading
from .errors import FormatError


@dataclass(frozen=True, repr=False)
class History:
    """The tables of some runs, oldest first. They join on `run`."""

    runs: pa.Table
    cells: pa.Table
    metrics: pa.Table
    instances: pa.Table
    values: pa.Table


def load_history(folder: PathLike, *, last: int | None = None) -> History:
    """Reads every whole run in a history folder, or only the last so many. One that is damaged costs a warning."""
    if last is not None and last < 1:
        raise ValueError(f"last is {last}; give 1 or more")
    # A run's file in runs is written last, so the others may be from a run that is unfinished.
    runs = sorted((path for path in Path(folder, "runs").glob("*.parquet") if path.name[0] not in "._"), key=lambda p: p.stem)
    if not runs:
        raise FileNotFoundError(f"{folder} has no runs/*.parquet: it is not a results folder's history/, or no run has finished")
    sound = []
    for run in runs[-last:] if last else runs:
        try:
            sound.append([_read(Path(folder, table.name, run.name)) for table in fields(History)])
        except (FormatError, FileNotFoundError) as error:
            warnings.warn(f"run {run.stem} is left out: {error}", stacklevel=2)
    if not sound:
        raise FormatError(f"no run that was asked for in {folder} can be read; the warnings say why")
    return History(*(pa.concat_tables(parts, promote_options="default") for parts in zip(*sound, strict=True)))


def _read(path: Path) -> pa.Table:
    with reading(path, "part of a history"), pq.ParquetFile(path) as file:
        check_version(path, file.metadata.metadata[b"batchd.history"])
        return file.read()
