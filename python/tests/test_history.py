"""The history that `batchd bench` keeps."""

import subprocess

import pytest
from conftest import Lab

import batchd

SUITE = """
metrics: [files/accuracy@1]
datasets:
  tiny: {instances: rows.jsonl, repos: clones}
methods:
  bm25:
    locate: {method: bm25}
"""
PATCH = "diff --git a/a.py b/a.py\n--- a/a.py\n+++ b/a.py\n@@ -1,2 +1,2 @@\n def area():\n-    return 0\n+    return 1\n"


def test_nights_of_a_suite(lab: Lab) -> None:
    clone = lab.folder / "clones/o__r"
    clone.mkdir(parents=True)
    (clone / "a.py").write_text("def area():\n    return 0\n")
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com", "-c", "commit.gpgsign=false"]
    for command in ("init -q -b main", "add .", "commit -q -m first"):
        subprocess.run(git + command.split(), cwd=clone, check=True)
    row = {"instance_id": "o__r-1", "repo": "o/r", "base_commit": "main", "problem_statement": "area is wrong", "patch": PATCH}
    lab.rows("rows.jsonl", [row])
    (lab.folder / "suite.yaml").write_text(SUITE)
    for _ in range(3):
        lab.run("bench", "suite.yaml")

    folder = lab.folder / "suite.results/history"
    history = batchd.load_history(folder)
    first, second, third = history.runs.sort_by("started")["run"].to_pylist()
    assert history.cells["status"].to_pylist() == ["computed", "cached", "cached"]
    assert history.instances["issue"].to_pylist() == ["area is wrong"] * 3
    assert history.metrics["mean"].to_pylist() == history.values["value"].to_pylist() == [1, 1, 1]
    assert batchd.load_history(folder, last=2).values["run"].to_pylist() == [second, third]

    (folder / f"runs/{third}.parquet").unlink()  # as while it is written
    (folder / f"values/{first}.parquet").write_bytes(b"PAR1")
    with pytest.warns(UserWarning, match=f"run {first} is left out: .*values"):
        assert batchd.load_history(folder).cells["run"].to_pylist() == [second]
