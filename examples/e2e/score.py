"""Scores an adapter on the E2E test set: score.py ADAPTER testset_w_refs.csv. It needs sacrebleu."""

import csv
import json
import subprocess
import sys
import tempfile
from itertools import zip_longest
from pathlib import Path

import sacrebleu

DECODING = ["--beams", "10", "--no-repeat-ngram", "4", "--length-penalty", "0.9", "--max-new-tokens", "64"]


def main(adapter: str, test_set: str) -> None:
    references: dict[str, list[str]] = {}
    with open(test_set, encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            references.setdefault(row["mr"], []).append(row["ref"])
    with tempfile.TemporaryDirectory() as folder:
        inputs = Path(folder, "inputs.txt")
        inputs.write_text("\n".join(references), encoding="utf-8")
        command = ["graft", "generate", "--adapter", adapter, "--input", str(inputs), "--json", *DECODING]
        written = [
            output["text"].strip() for output in json.loads(subprocess.check_output(command))["outputs"]
        ]
    # Inputs have different numbers of references, which sacreBLEU wants padded with None.
    streams = list(zip_longest(*references.values()))
    print(len(written), "inputs:", sacrebleu.corpus_bleu(written, streams, lowercase=True))


if __name__ == "__main__":
    main(*sys.argv[1:])
