"""Measure peak resident memory against the size of the weights, and with ten times the input."""

import tempfile
from pathlib import Path

import harness
import shapes
from embed_peers import MINILM
from huggingface_hub import hf_hub_download


def main() -> None:
    p = harness.parser(__doc__)
    p.add_argument("--functions", type=int, default=2000, help="in MiniLM's smaller run; the seeded model gets a tenth")
    args = harness.parse(p)
    seeded = shapes.seeded(args.inputs, "qwen3", args.layers)
    runs = [
        (MINILM, hf_hub_download(MINILM, "model.safetensors"), args.functions),
        (str(seeded), str(seeded / "model.safetensors"), args.functions // 10),
    ]
    for model, weights, count in runs:
        peaks, size = [], Path(weights).stat().st_size / 1e6
        for n in (count, 10 * count):
            with tempfile.TemporaryDirectory() as scratch:
                texts = (f"# {i}\n{args.all_functions[i % len(args.all_functions)]}" for i in range(n))
                rows = harness.write_rows(Path(scratch, "rows.jsonl"), ({"text": text} for text in texts))
                summary = harness.ours(args, "batchd", "embed", rows, "--model", model, "-o", Path(scratch, "out.parquet"))
                peaks.append(summary["peak_bytes"] / 1e6)
        print(
            f"memory {Path(model).name}, {size:.0f} MB of weights: {peaks[0]:.0f} MB for {count} functions,"
            f" {peaks[1]:.0f} MB for {10 * count} ({peaks[1] / peaks[0] - 1:+.0%}); the limit is {1.5 * size + 500:.0f} MB",
            flush=True,
        )


if __name__ == "__main__":
    main()
