#include "job_file/key_advice.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "common/text.h"
#include "graft/v1/job.pb.h"
#include "job_file/yaml_message.h"

namespace graft {
namespace {

struct ForeignKeys {
  std::vector<const char*> keys;
  const char* advice;
};

// The keys of PEFT's configs, of TRL's and transformers' training arguments, and of Axolotl's YAML files.
std::vector<ForeignKeys> ListForeignKeys() {
  return {
      // The base
      {{"base_model", "model", "model_name", "model_id", "model_name_or_path", "base_model_name_or_path"},
       "Use base, at the top level."},
      {{"revision", "model_revision", "revision_of_model"}, "Append @REVISION to base, at the top level."},
      {{"load_in_4bit", "bnb_4bit_quant_type", "bnb_4bit_use_double_quant", "use_bnb_nested_quant"},
       "Use quantization: nf4, at the top level. It is the default."},
      {{"load_in_8bit"}, "Use quantization: int8, at the top level."},
      {{"quantization_config", "quantization_bit"}, "Use quantization, at the top level: nf4, int8 or none."},
      {{"model_type", "tokenizer_type", "trust_remote_code", "fan_in_fan_out", "inference_mode", "pad_token"},
       "Remove it: graft derives this from the base's files."},
      {{"special_tokens", "eos_token"}, "graft reads special tokens from the base's tokenizer_config.json."},

      // Methods
      {{"peft_type", "adapter", "use_peft", "finetuning_type"}, "Use method.type."},
      {{"peft_config", "lora_config", "lora", "peft"}, "Use method."},
      {{"r", "lora_r", "lora_rank"}, "Use method.rank."},
      {{"lora_alpha"}, "Use method.alpha."},
      {{"lora_dropout"}, "Use method.dropout."},
      {{"target_modules", "lora_target_modules", "lora_target"}, "Use method.targets."},
      {{"lora_target_linear"}, "Use method.targets: all-linear. It is the default."},
      {{"exclude_modules"}, "List the modules to adapt in method.targets."},
      {{"layers_to_transform", "peft_layers_to_transform", "layers_pattern"},
       "Use method.layers, with a list of indices."},
      {{"use_rslora", "peft_use_rslora"}, "Use method.rslora."},
      {{"use_dora", "peft_use_dora"}, "Use method.type: dora."},
      {{"loraplus_lr_ratio"}, "Use method.lora_plus."},
      {{"num_virtual_tokens"}, "Use method.tokens."},
      {{"prompt_tuning_init", "prompt_tuning_init_text"}, "Use method.init_text."},
      {{"prefix_projection", "encoder_hidden_size"}, "Use method.mlp_width."},
      {{"bias", "lora_bias"}, "To train biases too, use method: [lora, bitfit]."},
      {{"rank_pattern", "alpha_pattern"},
       "Make method a list of lora entries, each with its own rank, alpha and targets."},
      {{"modules_to_save", "lora_modules_to_save", "trainable_token_indices"},
       "graft has no equivalent: the embeddings and lm_head stay frozen."},
      {{"lora_model_dir", "adapter_name_or_path"}, "Use init_from, in a job."},
      {{"resume_from_checkpoint"}, "Run the same command again to resume, or use continue_from, in a job."},

      // Tasks
      {{"task_type", "lora_task_type", "rl", "stage"},
       "Use task, in a job, such as task: dpo or task: classify."},
      {{"rl_beta", "dpo_beta", "pref_beta"}, "Use task.beta."},

      // Training
      {{"training_args", "training"}, "Use train."},
      {{"num_train_epochs", "num_epochs"}, "Use train.epochs."},
      {{"max_steps"}, "Use train.steps."},
      {{"lr"}, "Use train.learning_rate."},
      {{"per_device_train_batch_size", "train_batch_size", "micro_batch_size", "gradient_accumulation_steps"},
       "Use train.batch_size, which is the global batch size: the per-device batch size times the "
       "accumulation steps "
       "times the devices."},
      {{"lr_scheduler_type", "lr_scheduler", "scheduler"}, "Use train.schedule."},
      {{"warmup_ratio"}, "Use train.warmup_steps, which is a number of updates and not a ratio."},
      {{"label_smoothing_factor"}, "Use train.label_smoothing."},
      {{"data_seed"}, "Use train.seed."},
      {{"shuffle_dataset", "shuffle_merged_datasets"}, "Use train.shuffle."},
      {{"eval_steps", "eval_strategy", "evaluation_strategy", "evals_per_epoch"},
       "Use train.eval_every, which is a number of updates."},
      {{"save_steps", "save_strategy", "saves_per_epoch", "save_total_limit"},
       "Use train.checkpoint_every, which is a number of updates."},
      {{"early_stopping_patience"}, "Use train.patience."},
      {{"load_best_model_at_end", "metric_for_best_model", "greater_is_better"},
       "Use train.keep_best, which selects by held-out loss."},
      {{"optim", "optimizer", "adam_beta1", "adam_beta2", "adam_epsilon"},
       "graft has no equivalent: the optimizer is AdamW, with betas 0.9 and 0.999 and epsilon 1e-8."},
      {{"init_lora_weights", "neftune_noise_alpha", "loss_type", "lr_scheduler_kwargs",
        "dataloader_drop_last"},
       "graft has no equivalent."},

      // Data
      {{"dataset", "datasets", "dataset_name", "train_dataset", "train_file", "data_files", "path"},
       "Use data.train, with local files."},
      {{"eval_dataset", "test_datasets", "validation_file"}, "Use data.eval, with local files."},
      {{"val_set_size", "val_size", "test_size"}, "Use data.eval_fraction."},
      {{"max_seq_length", "max_seq_len", "sequence_len", "cutoff_len", "max_prompt_length"},
       "Use data.max_length."},
      {{"truncation_mode", "excess_length_strategy"}, "Use data.overlong."},
      {{"max_samples", "max_train_samples"}, "Use data.limit."},
      {{"dataset_text_field"}, "Use data.text, with the field in braces: \"{text}\"."},
      {{"field_instruction", "field_input"}, "Use data.prompt, with the field in braces."},
      {{"field_output"}, "Use data.completion, with the field in braces."},
      {{"field_chosen"}, "Use data.chosen, with the field in braces."},
      {{"field_rejected"}, "Use data.rejected, with the field in braces."},
      {{"chat_template_path", "chat_template_jinja"},
       "Use data.chat_template, with the path of a Jinja file."},
      {{"train_on_inputs", "completion_only_loss", "assistant_only_loss", "roles_to_train"},
       "Remove it: the loss covers only completions and the assistant's turns. To train on whole texts, use "
       "data.text."},

      // Execution
      {{"output_dir"}, "Pass --out on the command line."},
      {{"run_name", "wandb_name"}, "Use name, in a job."},
      {{"use_cpu", "device_map"}, "Pass --device on the command line."},
      {{"deepspeed", "fsdp", "fsdp_config"}, "Use ranks, in a job, and pass --ranks on the command line."},
      {{"packing", "sample_packing", "eval_sample_packing", "eval_packing", "padding_free",
        "pad_to_sequence_len", "group_by_length"},
       "Remove it: graft always packs examples, without padding or attention between them."},
      {{"bf16", "fp16", "tf32", "dtype", "torch_dtype", "bnb_4bit_compute_dtype", "gradient_checkpointing",
        "gradient_checkpointing_kwargs", "activation_checkpointing", "flash_attention", "attn_implementation",
        "use_liger_kernel", "torch_compile", "per_device_eval_batch_size", "eval_batch_size",
        "dataset_num_proc", "dataloader_num_workers", "dataset_prepared_path", "remove_unused_columns"},
       "Remove it: graft chooses the precision, the kernels and the use of memory."},
      {{"logging_steps", "logging_strategy", "logging_dir", "report_to", "wandb_project", "wandb_entity",
        "wandb_watch", "wandb_log_model"},
       "Remove it: every update is logged to metrics.jsonl and for TensorBoard."},
      {{"push_to_hub", "hub_model_id"},
       "graft does not upload. Upload the result's peft directory with hf upload."},
  };
}

// For the keys of other tools, and for graft's own keys outside their section.
std::map<std::string, std::string> BuildAdviceByKey() {
  std::map<std::string, std::vector<std::string>> paths_by_key;
  for (const auto& [section, schema] :
       {std::pair("train", v1::TrainSpec::descriptor()), std::pair("method", v1::MethodSpec::descriptor()),
        std::pair("data", v1::DataSpec::descriptor()), std::pair("task", v1::TaskOptions::descriptor())}) {
    for (const std::string& key : ListKeys(*schema))
      paths_by_key[key].push_back(fmt::format("{}.{}", section, key));
  }
  for (const std::string& key : ListKeys(*v1::JobSpec::descriptor())) paths_by_key[key].push_back(key);
  paths_by_key["type"].emplace_back("task.type");

  std::map<std::string, std::string> advice;
  for (const auto& [key, paths] : paths_by_key)
    advice[key] = fmt::format("Use {}, in a job or in defaults.", Join(paths, " or "));
  for (const char* key : {"base", "quantization", "defaults", "jobs"})
    advice[key] = fmt::format("Use {}, at the top level.", key);
  for (const ForeignKeys& group : ListForeignKeys()) {
    for (const char* key : group.keys) advice.emplace(key, group.advice);
  }
  return advice;
}

}  // namespace

std::string AdviseOnUnknownKey(const std::string& key, const std::vector<std::string>& known_keys) {
  static const std::map<std::string, std::string> kAdviceByKey = BuildAdviceByKey();
  std::string spelling = Lower(key);
  std::ranges::replace(spelling, '-', '_');
  // A looser bound would match keys that only share a word, such as lora_alpha and lora_plus.
  const size_t max_distance = spelling.size() < 3 ? 0 : spelling.size() < 6 ? 1 : 2;
  const auto is_within = [&](const std::string& candidate, size_t distance) {
    return spelling.size() <= candidate.size() + distance && EditDistance(spelling, candidate) <= distance;
  };
  std::string key_list = fmt::format("Its keys: {}.", Join(known_keys));
  // The closest match wins, and on a tie a key of this mapping.
  for (size_t distance = 0; distance <= max_distance; ++distance) {
    for (const std::string& candidate : known_keys) {
      if (is_within(candidate, distance)) return fmt::format("Did you mean \"{}\"? {}", candidate, key_list);
    }
    for (const auto& [candidate, advice] : kAdviceByKey) {
      if (!is_within(candidate, distance)) continue;
      return distance == 0 ? advice : fmt::format("Did you mean \"{}\"? {}", candidate, advice);
    }
  }
  // Two swapped characters are two edits.
  for (const std::string& candidate : known_keys) {
    if (std::ranges::is_permutation(spelling, candidate))
      return fmt::format("Did you mean \"{}\"? {}", candidate, key_list);
  }
  return key_list;
}

}  // namespace graft
