"""Has a teacher write worked answers, and keeps those that end in the right number.

QUESTIONS is JSON Lines with `question` and `answer`, whose last number is the result, as in GSM8K.
"""

import argparse
import json
import re
import subprocess
import tempfile
from pathlib import Path

# Each is a question, and the steps of its answer as a sub-question and its result.
WORKED = [
    ("Ben has 4 pens. He buys 5 more and loses 2. How many pens are left?", 7,
     [("How many after buying?", "4 + 5 = 9."), ("How many after losing?", "9 - 2 = 7.")]),
    ("Ana has 8 cups. She loses 3 and buys 1 more. How many cups are left?", 6,
     [("How many after losing?", "8 - 3 = 5."), ("How many after buying?", "5 + 1 = 6.")]),
]  # fmt: skip


def prompt_for(question: str, socratic: bool) -> str:
    shown = []
    for example, result, steps in WORKED:
        working = " ".join(f"{asked} {found}" if socratic else found for asked, found in steps)
        shown.append(f"Question: {example}\nAnswer: {working} The answer is {result}.\n\n")
    return f"{''.join(shown)}Question: {question}\nAnswer:"


def last_number(text: str) -> float | None:
    numbers = re.findall(r"-?\d[\d,]*(?:\.\d+)?", text)
    return float(numbers[-1].replace(",", "")) if numbers else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("questions", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--teacher", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--socratic", action="store_true", help="put a sub-question before each step")
    parser.add_argument("--max-new-tokens", default="48")
    options = parser.parse_args()
    rows = [json.loads(line) for line in options.questions.read_text("utf-8-sig").split("\n") if line.strip()]

    with tempfile.TemporaryDirectory() as folder:
        prompts = Path(folder, "prompts.jsonl")
        prompts.write_text(
            "\n".join(json.dumps({"prompt": prompt_for(row["question"], options.socratic)}) for row in rows)
        )
        command = [
            "graft",
            "generate",
            "--base",
            options.teacher,
            "--quantization",
            "int8",
            "--input",
            str(prompts),
        ]
        outputs = json.loads(
            subprocess.check_output([*command, "--max-new-tokens", options.max_new_tokens, "--json"])
        )["outputs"]

    kept = []
    for row, output in zip(rows, outputs, strict=True):
        working = re.match(
            r".*?The answer is -?[\d,.]*\d\.", output["text"].strip().split("\n\n")[0], re.DOTALL
        )
        if working and last_number(working[0]) == last_number(str(row["answer"])):
            kept.append({"question": row["question"], "answer": working[0]})
    options.out.parent.mkdir(parents=True, exist_ok=True)
    options.out.write_text("".join(json.dumps(row) + "\n" for row in kept))
    print(f"kept {len(kept)} of {len(rows)} answers")


if __name__ == "__main__":
    main()
