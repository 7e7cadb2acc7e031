"""Exports for the adapters library, loaded by the code in their READMEs."""

import pytest
import torch
from exports import assert_agrees, load_by_readme, train_all, tuned
from harness import FIXTURES, graft
from transformers import AutoModelForCausalLM, AutoModelForMaskedLM

pytestmark = pytest.mark.usefixtures("float32")
JOBS = [
    tuned("houlsby", {"type": "houlsby", "rank": 7}),
    tuned("pfeiffer", {"type": "pfeiffer", "rank": 8}),
    tuned("top", {"type": "pfeiffer", "rank": 8, "layers": 1}),
    tuned("parallel", {"type": "parallel", "rank": 8}),
    tuned("loreft", {"type": "loreft", "first_positions": 2, "last_positions": 3}),
    tuned("task", {"type": "pfeiffer", "rank": 6}, on_top_of="pfeiffer"),
    tuned("fusion", {"type": "fusion", "adapters": ["pfeiffer", "task"]})
    | {"train": {"steps": 9, "learning_rate": 0.02}},
    tuned("on-fusion", {"type": "pfeiffer", "rank": 4}, on_top_of="fusion"),
]


@pytest.mark.parametrize("family", ["gpt2", "mistral"])
def test_the_library_computes_what_graft_did(tmp_path, family):
    jobs = JOBS + [tuned("mam", {"type": "mam", "tokens": 4})] * (family == "gpt2")
    wider = tuned("wider", "houlsby", on_top_of="fusion")
    losses, ids = train_all(tmp_path, family, *jobs, wider)
    del losses["wider"]
    refusal = graft(
        "export", tmp_path / "out/wider", "--format", "adapters", "--out", tmp_path / "x", status=2
    )
    assert "cannot hold houlsby on top of fusion" in refusal.stderr
    base = AutoModelForCausalLM.from_pretrained(FIXTURES / family, attn_implementation="eager")
    for name, loss in losses.items():
        print(name)
        result = tmp_path / "out" / name
        # This version's default attention ignores the tiny GPT-2's scale_attn_by_inverse_layer_idx.
        model = load_by_readme(result / "adapters", attn_implementation='"eager"')
        assert_agrees(model, base, result, loss, ids)


def test_the_library_computes_what_graft_did_on_an_encoder(tmp_path):
    """With no completion, the one token to predict is the closing one, which is hidden alike in each job."""
    losses, ids = train_all(
        tmp_path, "bert", *JOBS, tuned("base", {}) | {"train": {"steps": 1, "learning_rate": 0}}
    )
    mask = 386

    def loss_of(model, shown):
        logits = model(input_ids=torch.tensor([[*ids[:-1], shown]])).logits[0, -1]
        return torch.nn.functional.cross_entropy(logits, torch.tensor(ids[-1])).item()

    base = AutoModelForMaskedLM.from_pretrained(FIXTURES / "bert")
    assert loss_of(base, mask) == pytest.approx(losses.pop("base"), rel=2e-5)
    for name, loss in losses.items():
        model = load_by_readme(tmp_path / "out" / name / "adapters")
        assert loss_of(model, mask) == pytest.approx(loss, rel=2e-5), name
