"""Times `graft check` against Hugging Face's fast tokenizer, and measures its memory as the data grows.

    $(scripts/python-env tests/interop/requirements.txt)/python benchmarks/prepare_data.py BASE TEXTS.jsonl

It needs GNU time. The strings of each record make a text, and the texts are repeated into files of each size.
graft's time is the whole command: loading the base, reading, tokenizing, hashing and statistics. The peer's
is tokenizing alone, of texts that are in memory.
"""

import argparse
import itertools
import json
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from tokenizers import Tokenizer

GRAFT = Path(__file__).parents[1] / "build/graft"
BATCH_TEXTS = 10_000


def repeated(texts: list[str], megabytes: int) -> Iterator[str]:
    left = megabytes * 10**6
    for text in itertools.cycle(texts):
        yield text
        left -= len(text.encode())
        if left <= 0:
            return


def time_graft(label: str, base: str, data: Path) -> None:
    jobs = data.with_name("jobs.json")
    jobs.write_text(json.dumps({"jobs": [{"name": "a", "data": {"train": data.name}}]}))
    # GNU time, since a child of this process would start with its peak memory.
    command = ["time", "-f", "%e %U %S %M", str(GRAFT), "check", str(jobs), "--base", base, "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        raise SystemExit(done.stderr)
    wall, user, system, kilobytes = map(float, done.stderr.split()[-4:])
    tokens = json.loads(done.stdout)["jobs"][0]["tokens"]
    print(
        f"| graft, {label} | {tokens:,} | {wall:.2f} | {user + system:.2f} | {kilobytes * 1024e-6:.0f} |",
        flush=True,
    )


def time_peer(label: str, tokenizer: Tokenizer, method: str, texts: list[str]) -> None:
    tokens, wall, cpu = 0, time.perf_counter(), time.process_time()
    for start in range(0, len(texts), BATCH_TEXTS):
        tokens += sum(map(len, getattr(tokenizer, method)(texts[start : start + BATCH_TEXTS])))
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(f"| {method}, {label} | {tokens:,} | {wall:.2f} | {cpu:.2f} | |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("base", help="a hub id or a folder")
    parser.add_argument("texts", type=Path)
    parser.add_argument(
        "--megabytes", type=int, nargs="+", default=[100, 1000], help="the peer gets the first"
    )
    arguments = parser.parse_args()
    base = arguments.base
    records = map(json.loads, arguments.texts.read_text().splitlines())
    texts = ["\n".join(value for value in record.values() if isinstance(value, str)) for record in records]
    fetched = json.loads(subprocess.check_output([GRAFT, "fetch", base, "--json"]))
    tokenizer = Tokenizer.from_file(str(Path(fetched["folder"]) / "tokenizer.json"))

    print("| Run | Tokens | Seconds | CPU seconds | Peak MB |\n|---|---|---|---|---|")
    for method in "encode_batch", "encode_batch_fast":
        size = arguments.megabytes[0]
        time_peer(f"{size} MB", tokenizer, method, list(repeated(texts, size)))
    with tempfile.TemporaryDirectory() as folder:
        for megabytes, name in itertools.product(arguments.megabytes, ["data.jsonl", "data.txt"]):
            data = Path(folder) / name
            with data.open("w") as file:
                for text in repeated(texts, megabytes):
                    print(
                        text if name == "data.txt" else json.dumps({"text": text}, ensure_ascii=False),
                        file=file,
                    )
            time_graft(f"{megabytes} MB as {data.suffix}", base, data)
            data.unlink()
        line = Path(folder) / "line.txt"
        line.write_text("".join(repeated(["".join(filter(str.isalpha, text)) for text in texts], 10)))
        time_graft("a 10 MB word", base, line)


if __name__ == "__main__":
    main()
