"""Reads code graphs in SpIDER-Bench's layout."""

import json
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.parquet as pq

from ._tables import PathLike, check_version, choose, reading

if TYPE_CHECKING:
    import networkx as nx

_INDEX = "data/instances/instances-00000-of-00001.parquet"


class Graphs:
    """A folder that `batchd graph` wrote, or a copy of SpIDER-Bench. `instances` is its table of them.

    The methods read one instance. If the folder has only one, it need not be named.
    """

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder)
        index = self.folder / _INDEX
        if not index.is_file():
            raise FileNotFoundError(f"{index} is missing: this is not a folder of graphs, or its job has not finished")
        with reading(index, "a table of instances"), pq.ParquetFile(index) as file:
            # SpIDER-Bench's own files have no version.
            check_version(index, (file.metadata.metadata or {}).get(b"batchd.graph.version", 1))
            self.instances: pa.Table = file.read()
            self._entries: list[dict[str, Any]] = self.instances.to_pylist()
            self._names = [(e["instance_id"], f"{e['benchmark']}/{e['language']}") for e in self._entries]
        self.instance_ids: list[str] = [name for name, _ in self._names]

    def nodes(self, instance_id: str | None = None, *, subset: str | None = None) -> pa.Table:
        return self._rows(self._entry(instance_id, subset), "node")

    def edges(self, instance_id: str | None = None, *, subset: str | None = None) -> pa.Table:
        return self._rows(self._entry(instance_id, subset), "edge")

    def networkx(self, instance_id: str | None = None, *, subset: str | None = None) -> "nx.MultiDiGraph":
        """The graph as SpIDER's code takes it, with nodes, edges and attributes in their stored order."""
        try:
            import networkx as nx
        except ImportError as error:
            raise ImportError("this needs networkx: pip install networkx") from error
        entry = self._entry(instance_id, subset)
        nodes, edges = self._rows(entry, "node"), self._rows(entry, "edge")
        graph = nx.MultiDiGraph()
        with reading(self.folder, "a folder of graphs"):
            graph.graph.update(json.loads(entry.get("graph_attrs") or "{}"))
            # Edges use the nodes' own strings, which keeps the graph, and a pickle of it, small.
            ids = {name: name for name in nodes["node_id"].to_pylist()}
            graph.add_nodes_from(zip(ids, _attributes(nodes), strict=True))
            sources, targets = (map(ids.__getitem__, edges[end].to_pylist()) for end in ("src", "dst"))
            graph.add_edges_from(zip(sources, targets, edges["edge_key"].to_pylist(), _attributes(edges), strict=True))
        return graph

    def _entry(self, instance_id: str | None, subset: str | None) -> dict[str, Any]:
        return self._entries[choose(self.folder, self._names, instance_id, subset)]

    def _rows(self, entry: dict[str, Any], kind: str) -> pa.Table:
        with reading(self.folder / _INDEX, "a table of instances"):
            shard, count = PurePosixPath(entry[kind + "s_shard"]), entry[f"num_{kind}s"]
            if shard.is_absolute() or ".." in shard.parts:
                raise ValueError(f"the shard {shard} is outside the folder")
        with reading(self.folder / shard, f"a shard of {kind}s"):
            rows = pq.read_table(self.folder / shard, filters=[("instance_id", "=", entry["instance_id"])], partitioning=None)
            if len(rows) != count:
                raise ValueError(f"it has {len(rows)} of the {count} {kind}s of {entry['instance_id']}")
            return rows.sort_by(kind + "_ord")


def _attributes(rows: pa.Table) -> Iterator[dict[str, Any]]:
    """attr_order says which keys a row has, and extra_attrs overrides their columns."""
    orders = rows["attr_order"].to_pylist()
    keys: dict[str, list[str]] = {order: order.split(",") if order else [] for order in set(orders)}
    columns = {key: rows[key].to_pylist() for key in set().union(*keys.values()) if key in rows.column_names}
    for i, (order, text) in enumerate(zip(orders, rows["extra_attrs"].to_pylist(), strict=True)):
        extra = json.loads(text) if text else {}
        yield {key: extra[key] if key in extra else columns[key][i] for key in keys[order]}
