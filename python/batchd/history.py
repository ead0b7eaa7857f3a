"""Reads a suite's history."""

from dataclasses import dataclass, fields
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from ._tables import PathLike, check_version, reading


@dataclass(frozen=True, repr=False)
class History:
    """The tables of some runs, oldest first. They join on `run`."""

    runs: pa.Table
    cells: pa.Table
    metrics: pa.Table
    instances: pa.Table
    values: pa.Table


def load_history(folder: PathLike, *, last: int | None = None) -> History:
    """Reads every whole run in a history folder, or only the last so many."""
    if last is not None and last < 1:
        raise ValueError(f"last is {last}; give 1 or more")
    # A run's file in runs is written last, so the others may be from a run that is unfinished.
    runs = sorted((path for path in Path(folder, "runs").glob("*.parquet") if path.name[0] not in "._"), key=lambda p: p.stem)
    if not runs:
        raise FileNotFoundError(f"{folder} has no runs/*.parquet: it is not a history, or no run has finished")
    runs = runs[-last:] if last else runs
    tables = ([_read(Path(folder, table.name, run.name)) for run in runs] for table in fields(History))
    return History(*(pa.concat_tables(parts, promote_options="default") for parts in tables))


def _read(path: Path) -> pa.Table:
    with reading(path, "part of a history"), pq.ParquetFile(path) as file:
        check_version(path, file.metadata.metadata[b"batchd.history"])
        return file.read()
