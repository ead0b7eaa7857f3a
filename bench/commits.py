"""Benchmark rows made from a repository's own history: a commit's message stands for the issue."""

import random
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

# Every Django and SymPy instance of SWE-bench Lite is later.
BEFORE = "2016-01-01"
LEAST_WORDS, MOST_LINES = 8, 40
BOILERPLATE = re.compile(r"(?m)^(Thanks|git-svn-id|Signed-off-by|Backport).*|(Fixed|Refs) #\d+[-, ]*")


def instances(repos: Path, repo: str, count: int) -> Iterator[dict[str, str]]:
    """Sample the commits that make a small change to one Python file, tests apart."""
    clone = repo.replace("/", "__")

    def git(*words: str) -> str:
        return subprocess.check_output(["git", "-C", repos / clone, *words]).decode(errors="replace")

    log = git(
        "log",
        "--no-merges",
        "--no-renames",
        "--since=2011-01-01",
        f"--before={BEFORE}",
        "--numstat",
        "--format=%x00%H %P%x01%B%x01",
    )
    found = []
    for entry in log.split("\0")[1:]:
        ids, message, stat = entry.split("\1")
        message = BOILERPLATE.sub("", message).strip()
        changes = [line.split("\t") for line in stat.splitlines() if line.endswith(".py") and "test" not in line]
        if len(changes) == 1 and len(message.split()) >= LEAST_WORDS and int(changes[0][0]) + int(changes[0][1]) <= MOST_LINES:
            found.append((*ids.split(), message, changes[0][2]))
    for i in sorted(random.Random(0).sample(range(len(found)), min(count, len(found)))):
        commit, parent, message, path = found[i]
        patch = git("diff", parent, commit, "--", path)
        yield {
            "instance_id": f"{clone}-{commit[:12]}",
            "repo": repo,
            "base_commit": parent,
            "patch": patch,
            "problem_statement": message,
        }
