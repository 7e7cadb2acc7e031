import os
import re
import shutil
import sys
from pathlib import Path

from harness import FIXTURES, GRAFT, ROOT


def test_the_tutorials_commands_run_as_written_on_a_tiny_base(tmp_path, processes):
    script = "".join(re.findall(r"```bash\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL))
    script = script.replace("HuggingFaceTB/SmolLM2-135M-Instruct", str(FIXTURES / "llama"))
    folder = shutil.copytree(ROOT / "examples/data", tmp_path / "data")
    path = f"{Path(GRAFT).parent}:{Path(sys.executable).parent}:{os.environ['PATH']}"
    env = {"PATH": path, "PYTHONPATH": str(ROOT / "build/python"), "OMP_WAIT_POLICY": "passive"}
    shell = processes.start("bash", "-ec", script, cwd=folder, env=env)
    assert shell.wait() == 0, shell.log.read_text(errors="replace")
    assert all(
        text in shell.log.read_text(errors="replace")
        for text in ("few-shot", "Sweep tickets:", "eval_accuracy", '"probabilities"')
    )
    assert (folder / "gguf/adapter.gguf").exists()
