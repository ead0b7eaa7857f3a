"""Print what PEFT and transformers score the training rows: score_trained.py [BASE ADAPTER MERGED]..."""

import json
import sys
from pathlib import Path

import peft
import torch
import transformers as tf
from make_training import ROWS, labels, logits


def main() -> None:
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    load, results = tf.AutoModelForSequenceClassification.from_pretrained, []
    for base, adapter, merged in zip(*(map(Path, sys.argv[i::3]) for i in (1, 2, 3)), strict=True):
        # A chat model's head is random here, so the adapter must bring its own.
        adapted = peft.PeftModel.from_pretrained(load(base, dtype=torch.float32, **labels(base)), adapter)
        results.append(
            [logits(net.eval(), base, ROWS).sigmoid().tolist() for net in (adapted, load(merged, dtype=torch.float32))]
        )
    json.dump(results, sys.stdout)


if __name__ == "__main__":
    main()
