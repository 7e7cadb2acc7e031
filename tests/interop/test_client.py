import graft_client
import pytest
import torch
from datasets import Dataset
from harness import DATES, GRAFT
from peft import PeftModel
from transformers import AutoModelForCausalLM, AutoTokenizer

BASE = "distilbert/distilgpt2"


@pytest.mark.usefixtures("float32")
def test_a_hub_base_and_a_hugging_face_data_set_give_a_folder_that_peft_loads(tmp_path):
    rows = Dataset.from_csv(DATES["train"], cache_dir=tmp_path)
    data = DATES | {"train": rows, "eval": [rows[0]]}
    jobs = {
        "base": BASE,
        "quantization": "none",
        "jobs": [{"name": "a", "data": data, "train": {"steps": 4}}],
    }
    with graft_client.local_cluster(tmp_path / "state", program=GRAFT) as client:
        submitted = client.submit(jobs)
        (done,) = submitted.wait()
        folder = submitted.collect(tmp_path / "out")["a"]
    model = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(BASE), folder / "peft")
    tokenizer = AutoTokenizer.from_pretrained(BASE)
    prompt, answer = (tokenizer(DATES[key].format_map(rows[0])).input_ids for key in ("prompt", "completion"))
    answer.append(tokenizer.eos_token_id)
    loss = model(torch.tensor([prompt + answer]), labels=torch.tensor([[-100] * len(prompt) + answer])).loss
    assert done.eval["loss"] == pytest.approx(loss.item(), rel=1e-3)
