graft_library(engine
  SOURCES adapter.cc adapter_ops.cc adapter_spec.cc arena.cc attention.cc base_tensors.cc batch.cc executor.cc frozen_model.cc generate.cc head.cc
          inference.cc linear.cc low_rank.cc memory_needs.cc needed_rows.cc optimizer.cc round.cc schedule.cc search.cc self_test.cc sites.cc
          synthetic.cc tape.cc teacher.cc trainer.cc training_job.cc
          exchange/export.cc exchange/gguf.cc exchange/import.cc exchange/inference_files.cc exchange/lora_stack.cc
          exchange/merge.cc exchange/model_card.cc
          methods/bitfit.cc methods/bottleneck.cc methods/diff_pruning.cc methods/dora.cc methods/full.cc methods/fusion.cc
          methods/ia3.cc methods/layout.cc methods/lora.cc methods/loreft.cc methods/lottery_ticket.cc methods/prefix.cc
          methods/prompt.cc methods/pruning.cc methods/registry.cc methods/targets.cc methods/weight_difference.cc
          models/bert.cc models/families.cc models/gemma3.cc models/gpt.cc models/llama.cc models/mistral.cc
          models/phi3.cc models/qwen.cc models/rotary.cc models/transformer.cc
          tasks/distillation.cc tasks/labelled.cc tasks/masked_tokens.cc tasks/metrics.cc tasks/preference.cc tasks/task.cc
  PUBLIC graft_checkpoints graft_datasets graft_kernels
  PRIVATE OpenMP::OpenMP_CXX)
