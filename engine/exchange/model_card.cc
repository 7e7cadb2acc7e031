#include "engine/exchange/model_card.h"

#include <bit>

#include "checkpoints/base_files.h"
#include "common/json.h"
#include "datasets/data_spec.h"
#include "datasets/labels.h"
#include "datasets/prompts.h"

// Users' text appears only as JSON strings in code blocks, where it cannot become markup or code.
namespace graft {
namespace {

std::string BaseCode(const v1::Base& base, const ModelSpec& model) {
  const char* loader = model.causal ? "AutoModelForCausalLM" : "AutoModelForMaskedLM";
  std::string options = base.revision().empty() ? "" : fmt::format(", revision={}", Dump(base.revision()));
  std::string code = fmt::format("from transformers import {}, BitsAndBytesConfig\n\n", loader);
  if (base.quantization() == "nf4" && !model.saved_in_nf4) {
    code +=
        "nf4 = BitsAndBytesConfig(\n    load_in_4bit=True,\n    bnb_4bit_quant_type=\"nf4\",\n"
        "    bnb_4bit_use_double_quant=True,\n    bnb_4bit_compute_dtype=torch.bfloat16,\n)\n";
    options += ", quantization_config=nf4";
  }
  return code + fmt::format("base = {}.from_pretrained({}{})\nfolder = \"path/to/this/folder\"\n", loader,
                            Dump(base.name()), options);
}

// A function `predict` of the texts that the templates give.
std::string HeadCode(const v1::Job& job, const ModelSpec& model) {
  const std::string& task = job.spec().task();
  if (!HasLabels(task)) return "";
  const char* read =
      model.causal
          ? R"(    embed = lambda ids: base.get_input_embeddings()(torch.tensor(ids, dtype=torch.long))
    start, delimiter, extract = head["tokens"].to(base.dtype).split(1)
    parts = [embed(tokenizer("").input_ids), start]
    for text in texts:
        parts += [embed(tokenizer(text, add_special_tokens=False).input_ids), delimiter]
    inputs, at = {"inputs_embeds": torch.cat([*parts[:-1], extract])[None]}, -1
)"
          : R"(    ids = tokenizer(texts[0]).input_ids + [id for text in texts[1:] for id in tokenizer(text).input_ids[1:]]
    inputs, at = {"input_ids": torch.tensor([ids])}, -len(ids)
)";
  const char* predict =
      task == "classify" ? "predict = scores"
      : task == "similarity"
          ? "predict = lambda text, pair: scores(text, pair) + scores(pair, text)"
          : "predict = lambda text, *choices: torch.cat([scores(text, choice) for choice in choices])";
  return fmt::format(R"(
from safetensors.torch import load_file
from transformers import PreTrainedTokenizerFast

tokenizer = PreTrainedTokenizerFast.from_pretrained({}, revision={})
head = load_file(folder + "/{}")
labels = {}

def scores(*texts):
{}    hidden = model(**inputs, output_hidden_states=True).hidden_states[-1][0, at]
    return head["weight"] @ hidden.float() + head["bias"]

{}
)",
                     Dump(job.base().name()),
                     Dump(job.base().revision().empty() ? "main" : job.base().revision()), kHeadFile,
                     Dump(ClassesOf(job.spec().data())), read, predict);
}

std::string PromptFormat(const v1::DataSpec& data) {
  if (HasLabels(data)) {
    return fmt::format(
        "Fill in these texts' fields, and give them to `predict`. It returns a logit for each label or "
        "choice, or else the score.\n\n    texts = {}\n",
        Dump(InputTemplates(data)));
  }
  const std::string& answer = data.has_chosen() ? data.chosen() : data.completion();
  if (data.chat()) {
    return "It was trained in a chat template.\n" +
           (data.has_prompt()
                ? fmt::format("\n    user = {}\n    assistant = {}\n", Dump(data.prompt()), Dump(answer))
                : "");
  }
  if (!data.has_prompt()) return "It was trained on running text, with no prompt.\n";
  return fmt::format(
      "Fill in the prompt's fields, and use no chat template. The model writes the completion, then its "
      "end token.\n\n    prompt = {}\n    completion = {}\n",
      Dump(data.prompt()), Dump(answer));
}

std::string RetrievalNote(const v1::DataSpec& data) {
  if (!data.has_retrieve()) return "";
  return fmt::format(
      "\nIn training, each input came after the {} passages that BM25 found for it, the nearest last, and "
      "each followed by a blank line. `graft generate` does the same.\n\n    passages_from = {}\n",
      data.retrieve().k(), Dump(data.retrieve().from()));
}

std::string PromptFormats(const v1::DataSpec& data) {
  std::string text = data.mixture().empty() ? "" : "It was trained on a mixture.\n";
  int number = 0;
  for (const v1::DataSpec& section : SectionsOf(data))
    text += (data.mixture().empty() ? "" : fmt::format("\n### Section {}\n\n", ++number)) +
            PromptFormat(section) + RetrievalNote(section);
  return text;
}

bool HasOwnChatTemplate(const v1::Job& job) { return !job.inference().chat_template().empty(); }

// Which chat template to use, and where to stop.
std::string DescribeInference(const v1::Job& job) {
  std::string text;
  if (HasOwnChatTemplate(job)) {
    text =
        fmt::format("\nThe chat template is `{}`, in this folder, and not the base's.\n", kChatTemplateFile);
  } else if (FindChatSection(job.spec().data())) {
    text = job.has_inference() ? "\nThe chat template is the base's.\n"
                               : "\nThe chat template is the base's. If the base has none, run `graft "
                                 "export` with `--base` to get it.\n";
  }
  if (!text.empty()) {
    text +=
        "If it ignores tools or the system message, graft wrote those into the messages' text, as its "
        "manual's "
        "page on conversations describes.\n";
  }
  if (job.inference().end_token_ids().empty()) return text;
  return text + fmt::format(
                    "\nStop at any of these ids, which the base's own generation settings may lack.\n\n    "
                    "stop_token_ids = {}\n",
                    Dump(job.inference().end_token_ids()));
}

// Python that makes `base` stop as graft does, and for a chat adapter makes `tokenizer`.
std::string MakeInferenceCode(const v1::Job& job) {
  if (!job.has_inference()) return "";
  std::string code =
      fmt::format("base.generation_config.eos_token_id = {}\n", Dump(job.inference().end_token_ids()));
  if (!FindChatSection(job.spec().data())) return code;
  code += fmt::format(
      "\nfrom transformers import AutoTokenizer\n\ntokenizer = AutoTokenizer.from_pretrained({}, "
      "revision={})\n",
      Dump(job.base().name()), Dump(job.base().revision().empty() ? "main" : job.base().revision()));
  if (!HasOwnChatTemplate(job)) return code;
  return code + fmt::format(
                    "with open(folder + \"/{}\", encoding=\"utf-8\") as file:\n    tokenizer.chat_template = "
                    "file.read()\n",
                    kChatTemplateFile);
}

// `option` and the template's path after a space, or "" if the server's default is right.
std::string FormatTemplateOption(const v1::Job& job, const char* option, const char* directory) {
  return HasOwnChatTemplate(job) ? fmt::format(" {} {}{}", option, directory, kChatTemplateFile) : "";
}

std::string Card(const Checkpoint& checkpoint, const std::string& library, const std::string& loading) {
  const v1::Base& base = checkpoint.job.base();
  return fmt::format(
      "---\n{}library_name: {}\n---\n\n# {}\n\nAn adapter trained by graft for {} updates, with "
      "`quantization: {}`.\n\n## Loading\n\n{}\n## Prompt format\n\n{}",
      base.revision().empty() ? "" : fmt::format("base_model: {}\n", Dump(base.name())), library,
      checkpoint.job.spec().name(), checkpoint.progress.step(), base.quantization(), loading,
      PromptFormats(checkpoint.job.spec().data()) + DescribeInference(checkpoint.job));
}

}  // namespace

std::string ModelCard(const Checkpoint& checkpoint, const ModelSpec& model, const std::string& library,
                      const std::string& imports, const std::string& loading) {
  return Card(checkpoint, library,
              fmt::format("```python\nimport torch\n{}\n{}{}{}{}```\n", imports,
                          BaseCode(checkpoint.job.base(), model), loading, MakeInferenceCode(checkpoint.job),
                          HeadCode(checkpoint.job, model)));
}

std::string ServingSection(const Checkpoint& checkpoint, std::optional<int> rank) {
  if (!rank) {
    return "\n## Serving\n\nvLLM, SGLang and llama.cpp load only a plain LoRA that writes text. Serve this "
           "adapter with the code above, or if its "
           "method can be merged, serve the model that `graft export --format merged` writes.\n";
  }
  return fmt::format(R"(
## Serving

`BASE` is the base that the code above loads, and `FOLDER` is this one. vLLM and SGLang must support LoRA on its family.

| Server | Command |
|---|---|
| vLLM | `vllm serve BASE --enable-lora --lora-modules adapter=FOLDER --max-lora-rank {0}{1}` |
| SGLang | `python -m sglang.launch_server --model-path BASE --enable-lora --lora-paths adapter=FOLDER{1}` |
| llama.cpp | `graft export FOLDER --format gguf --out gguf`, then `llama-server -m BASE.gguf --lora gguf/adapter.gguf{2}` |
{3})",
                     std::bit_ceil<unsigned>(std::max(8, *rank)),
                     FormatTemplateOption(checkpoint.job, "--chat-template", "FOLDER/"),
                     FormatTemplateOption(checkpoint.job, "--jinja --chat-template-file", "gguf/"),
                     checkpoint.job.base().quantization() == "none"
                         ? ""
                         : "\nThese load other weights than the quantized ones that it was trained on. "
                           "`graft eval --quantization none` shows what that costs.\n");
}

std::string GgufCard(const Checkpoint& checkpoint) {
  return Card(checkpoint, "gguf",
              fmt::format("With this base, converted to GGUF:\n\n    base = {}\n\nrun:\n\n    llama-server "
                          "-m BASE.gguf --lora adapter.gguf{}\n",
                          Dump(checkpoint.job.base().name()),
                          FormatTemplateOption(checkpoint.job, "--jinja --chat-template-file", "")));
}

}  // namespace graft
