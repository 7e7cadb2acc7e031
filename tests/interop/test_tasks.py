"""Tasks against PyTorch and TRL, metrics against scikit-learn and SciPy, decoding against transformers."""

import csv
import json
import random
import shutil
from collections import Counter

import h5py
import pytest
import torch
from datasets import Dataset
from exports import load_by_readme
from harness import FIXTURES, ONE_THREAD, graft_json, metrics, train
from scipy.stats import chisquare, pearsonr
from sklearn.metrics import accuracy_score, f1_score
from torch.nn import functional
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    NoRepeatNGramLogitsProcessor,
    PreTrainedTokenizerFast,
    TopKLogitsWarper,
    TopPLogitsWarper,
)
from trl import DPOConfig, DPOTrainer

pytestmark = pytest.mark.usefixtures("float32")
WORDS = ["order", "late", "May", "the", "card", "blue", "two", "parcel"]
PAIR = {"text": "{a}", "text_pair": "{b}"}
TASKS = {
    "classify": ("classify", {"text": "{a}"}, "a"),
    "entailment": ("classify", PAIR, "ab"),
    "alike": ("similarity", PAIR | {"labels": [0, 1, 2]}, "ab"),
    "scores": ("similarity", PAIR, "ab"),
    "choices": ("multiple_choice", {"text": "{a}", "choices": ["{b}", "{c}", "{d}"]}, "abcd"),
}
FILES = {"train": "a.csv", "eval": "a.csv"}


def write_rows(folder, count=12):
    draw = random.Random(0)
    rows = [
        {key: " ".join(draw.choices(WORDS, k=draw.randint(1, 4))) for key in "abcd"}
        | {"label": draw.randrange(3)}
        for _ in range(count)
    ]
    with (folder / "a.csv").open("w") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return rows


def trained_then_probed(name, task, data, smoothing=0, **keys):
    """The probe's one update, at a rate of 0, leaves a tenth of the gradient in AdamW's first moments."""
    first = {"name": name, "task": task, "data": FILES | data, "method": {"rank": 2}} | keys
    probe = {
        "steps": 1,
        "learning_rate": 0,
        "max_grad_norm": 0,
        "batch_size": 99,
        "label_smoothing": smoothing,
    }
    return [
        first | {"train": {"steps": 6, "learning_rate": 3e-3}},
        first | {"name": f"{name}-probe", "init_from": name, "train": probe},
    ]


def assert_same_update(result, loss, model, head=None):
    loss.backward()
    theirs = {
        name.removeprefix("base_model.model.").replace(".default", ""): value
        for name, value in model.named_parameters()
    }
    theirs |= {
        f"task.head.{name}" if name in ("weight", "bias") else f"task.{name}": value
        for name, value in (head or {}).items()
    }
    with h5py.File(result / "adapter.h5") as file:
        names, ours = (
            json.loads(file["manifest"][()])["tensors"],
            10 * torch.tensor(file["optimizer/first_moments"][()]),
        )
    assert metrics(result)[0]["loss"] == pytest.approx(loss.item(), rel=1e-4)
    for name, gradient in zip(names, ours.split([theirs[name].numel() for name in names]), strict=True):
        expected = theirs[name].grad.flatten()
        assert (gradient - expected).norm() < 1e-3 * expected.norm() + 1e-6, name


def loaded_to_train(export):
    scope = load_by_readme(export, whole_scope=True)
    trained = [value for name, value in scope["model"].named_parameters() if "lora" in name]
    for value in trained + list(scope.get("head", {}).values()):
        value.requires_grad_()
    return scope


@pytest.mark.parametrize("family", ["openai-gpt", "llama", "bert"])
def test_the_export_alone_gives_each_tasks_loss_gradients_and_metrics(tmp_path, family):
    rows = write_rows(tmp_path)
    jobs = [
        job for name, (task, data, _) in TASKS.items() for job in trained_then_probed(name, task, data, 0.1)
    ]
    summary = train(tmp_path, *jobs, base=FIXTURES / family, quantization="none")
    results = {entry["name"]: entry["eval"] for entry in summary["jobs"]}
    labels = torch.tensor([row["label"] for row in rows])
    for name, (_, _, fields) in TASKS.items():
        print(name)
        scope = loaded_to_train(tmp_path / "out" / name / "peft")
        scores = torch.stack([scope["predict"](*(row[field] for field in fields)) for row in rows])
        if name == "scores":
            loss = functional.mse_loss(scores[:, 0], labels.float())
            expected = {"loss": loss.item(), "pearson": pearsonr(scores[:, 0].tolist(), labels.tolist())[0]}
        else:
            loss, chosen = functional.cross_entropy(scores, labels, label_smoothing=0.1), scores.argmax(1)
            expected = {
                "loss": functional.cross_entropy(scores, labels).item(),
                "accuracy": accuracy_score(labels, chosen),
                "f1": f1_score(labels, chosen, average="macro"),
            }
        assert results[name] == pytest.approx(expected, rel=1e-4)
        assert_same_update(tmp_path / "out" / f"{name}-probe", loss, scope["model"], scope["head"])


def test_the_auxiliary_loss_predicts_each_text_once(tmp_path):
    rows = write_rows(tmp_path)
    task, data, fields = TASKS["choices"]
    train(
        tmp_path,
        *trained_then_probed("a", {"type": task, "lm_weight": 0.5}, data),
        base=FIXTURES / "gpt2",
        quantization="none",
    )
    scope, passes = loaded_to_train(tmp_path / "out/a/peft"), []
    scope["base"].lm_head.register_forward_hook(lambda _, __, logits: passes.append(logits[0]))
    scores, logits, targets = [], [], []
    for row in rows:
        scores.append(scope["predict"](*(row[field] for field in fields)))
        context, *choices = (scope["tokenizer"](row[field]).input_ids for field in fields)
        logits += [passes[-3][: len(context)], *(each[len(context) + 1 : -2] for each in passes[-3:])]
        targets += context + sum(choices, [])
    loss = functional.cross_entropy(torch.stack(scores), torch.tensor([row["label"] for row in rows]))
    loss += 0.5 * functional.cross_entropy(torch.cat(logits), torch.tensor(targets))
    assert_same_update(tmp_path / "out/a-probe", loss, scope["model"], scope["head"])


@pytest.mark.parametrize(("family", "hidden_weight"), [("gpt2", 0), ("gemma3_text", 2), ("wide", 2)])
def test_distillation_has_the_loss_and_the_gradients_of_pytorch(tmp_path, family, hidden_weight):
    """The teacher is an adapter on another base. The wide one also pads its vocabulary further."""
    rows, base = write_rows(tmp_path), FIXTURES / family
    if family == "wide":
        base = shutil.copytree(FIXTURES / "mistral", tmp_path / "wide")
        config = AutoConfig.from_pretrained(base, hidden_size=56, vocab_size=400, initializer_range=0.3)
        AutoModelForCausalLM.from_config(config).save_pretrained(base)
    data = {"prompt": "a prompt that is long enough to share: {a}:", "completion": " {b}"}
    train(tmp_path, trained_then_probed("t", "sft", data)[0], base=base, quantization="none", out="first")
    task = {
        "type": "distill",
        "teacher": "first/t",
        "temperature": 3,
        "lm_weight": 0.25,
        "hidden_weight": hidden_weight,
    }
    train(tmp_path, *trained_then_probed("a", task, data), base=FIXTURES / "mistral", quantization="none")

    models = loaded_to_train(tmp_path / "out/a/peft")["model"], load_by_readme(tmp_path / "first/t/peft")
    tokenizer = PreTrainedTokenizerFast.from_pretrained(FIXTURES / "mistral")
    logits, hidden, targets = ([], []), ([], []), []
    for row in rows:
        prompt = tokenizer(data["prompt"].format_map(row)).input_ids
        answer = tokenizer(f" {row['b']}", add_special_tokens=False).input_ids
        targets += [*answer, tokenizer.eos_token_id]
        for index, model in enumerate(models):
            output = model(torch.tensor([prompt + answer]), output_hidden_states=True)
            logits[index].append(output.logits[0, len(prompt) - 1 :, :389])
            hidden[index].append(output.hidden_states[-1][0, len(prompt) - 1 :])
    own, taught = ((torch.cat(each) / 3).log_softmax(1) for each in logits)
    loss = 9 * functional.kl_div(own, taught, log_target=True, reduction="batchmean")
    loss += 0.25 * functional.cross_entropy(torch.cat(logits[0]), torch.tensor(targets))
    states, head = torch.cat(hidden[0]), {}
    if family == "wide":
        with h5py.File(tmp_path / "out/a/adapter.h5") as file:
            head["projection"] = torch.tensor(file["weights/task.projection"][()], requires_grad=True)
        states = states @ head["projection"].T
    loss += hidden_weight * functional.mse_loss(states, torch.cat(hidden[1]))
    assert_same_update(tmp_path / "out/a-probe", loss, models[0], head)


def test_dpo_has_the_loss_and_the_gradients_of_trl(tmp_path):
    rows = write_rows(tmp_path)
    data = {"prompt": "{a}:", "chosen": " {b}", "rejected": " {c}"}
    task = {"type": "dpo", "beta": 0.3}
    sft = {
        "name": "sft",
        "data": {"train": "a.csv", "text": "{a}"},
        "method": "prefix",
        "train": {"steps": 9},
    }
    over_sft = trained_then_probed("over", task, data, on_top_of="sft")[0]
    train(
        tmp_path,
        *trained_then_probed("a", task, data),
        sft,
        over_sft,
        base=FIXTURES / "qwen3",
        quantization="none",
    )
    assert metrics(tmp_path / "out/over")[0]["loss"] == pytest.approx(0.693147, rel=1e-4)

    model = loaded_to_train(tmp_path / "out/a/peft")["model"]
    tokenizer = PreTrainedTokenizerFast.from_pretrained(FIXTURES / "qwen3", pad_token="<|end|>")
    pairs = Dataset.from_list([{key: text.format_map(row) for key, text in data.items()} for row in rows])
    config = DPOConfig(
        tmp_path / "trl", beta=0.3, use_cpu=True, bf16=False, gradient_checkpointing=False, report_to=[]
    )
    reference = AutoModelForCausalLM.from_pretrained(FIXTURES / "qwen3", dtype=torch.float32)
    trainer = DPOTrainer(model, reference, args=config, train_dataset=pairs, processing_class=tokenizer)
    loss = trainer.compute_loss(model, trainer.data_collator(list(trainer.train_dataset)))
    assert_same_update(tmp_path / "out/a-probe", loss, model)


def generated(folder, prompts, *flags):
    (folder / "in.txt").write_text("\n".join(prompts))
    ask = "generate", "--adapter", folder / "out/a", "--raw", "--input", folder / "in.txt", *ONE_THREAD
    return [output["ids"] for output in graft_json(*ask, *flags)["outputs"]]


@pytest.fixture
def writer(tmp_path):
    """An adapter that ends its answers after a few tokens, and so at various lengths."""
    rows = write_rows(tmp_path, 40)
    data = {"train": "a.csv", "prompt": "{a}:", "completion": " {b} {c}"}
    train(
        tmp_path,
        {"name": "a", "data": data, "train": {"steps": 80, "learning_rate": 3e-3}},
        quantization="none",
    )
    tokenizer = PreTrainedTokenizerFast.from_pretrained(FIXTURES / "llama")
    return load_by_readme(tmp_path / "out/a/peft"), tokenizer, [row["d"] + ":" for row in rows[:12]]


def test_greedy_and_beam_search_write_what_transformers_writes(tmp_path, writer):
    model, tokenizer, prompts = writer
    end, seen = tokenizer.eos_token_id, []
    for beams, penalty, ngram in (1, 1, 0), (1, 1, 2), (4, 1, 0), (10, 0.9, 3), (3, 2, 0), (3, 0, 0):
        flags = ["--no-repeat-ngram", ngram] * (ngram > 0) + ["--beams", beams, "--length-penalty", penalty]
        seen.append(generated(tmp_path, prompts, "--max-new-tokens", 12, *flags))
        for prompt, ours in zip(prompts, seen[-1], strict=True):
            ids = torch.tensor([tokenizer(prompt).input_ids])

            def within_the_answer(so_far, scores, start=ids.shape[1], size=ngram):
                return NoRepeatNGramLogitsProcessor(size)(so_far[:, start:], scores) if size else scores

            options = {
                "num_beams": beams,
                "length_penalty": penalty,
                "eos_token_id": end,
                "pad_token_id": end,
            }
            theirs = model.generate(
                ids,
                attention_mask=torch.ones_like(ids),
                max_new_tokens=12,
                logits_processor=[within_the_answer],
                **options,
            )
            assert ours == [token for token in theirs[0, ids.shape[1] :].tolist() if token != end]
    assert len(set(map(str, seen))) >= 4


def test_samples_follow_the_distribution_that_transformers_would_draw_from(tmp_path, writer):
    model, tokenizer, (prompt, *_) = writer
    flags = "--max-new-tokens", 1, "--temperature", 1.5, "--top-k", 9, "--top-p", 0.9
    counts = Counter(
        (ids or [tokenizer.eos_token_id])[0] for ids in generated(tmp_path, [prompt] * 3000, *flags)
    )
    logits = model(torch.tensor([tokenizer(prompt).input_ids])).logits[:, -1].double() / 1.5
    chances = TopPLogitsWarper(0.9)(None, TopKLogitsWarper(9)(None, logits))[0].softmax(0)
    assert sorted(counts) == chances.nonzero()[:, 0].tolist() and len(counts) > 2
    assert chisquare(list(counts.values()), (3000 * chances[list(counts)]).tolist()).pvalue > 0.001


def test_zero_shot_picks_the_choice_that_the_base_finds_likeliest(tmp_path):
    rows = write_rows(tmp_path, 60)
    task, data, _ = TASKS["choices"]
    file = tmp_path / "jobs.json"
    jobs = [{"name": "a", "task": task, "data": FILES | data}]
    file.write_text(json.dumps({"base": str(FIXTURES / "llama"), "quantization": "none", "jobs": jobs}))
    model = AutoModelForCausalLM.from_pretrained(FIXTURES / "llama", dtype=torch.float32)
    tokenizer = PreTrainedTokenizerFast.from_pretrained(FIXTURES / "llama")

    def loss(context, choice):
        prompt, answer = (
            tokenizer(context).input_ids,
            tokenizer(" " + choice, add_special_tokens=False).input_ids,
        )
        return model(
            torch.tensor([prompt + answer]), labels=torch.tensor([[-100] * len(prompt) + answer])
        ).loss

    chosen = [torch.stack([loss(row["a"], row[key]) for key in "bcd"]).argmin() for row in rows]
    labels = [row["label"] for row in rows]
    expected = {"accuracy": accuracy_score(labels, chosen), "f1": f1_score(labels, chosen, average="macro")}
    assert graft_json("eval", file, *ONE_THREAD)["jobs"][0]["eval"] == pytest.approx(expected)
