#pragma once

#include "tests/engine/rig.h"

// A small job of each task, on random examples of its shape.
namespace graft {

struct TaskCase {
  const char* family;
  const char* keys;
  int branches;
  bool has_stem;
  int answers;  // 0 for scores, and -1 for no label.
};

inline constexpr std::array<TaskCase, 6> kTaskCases = {{
    {"gpt2", R"("task": "classify", "task_options": {"lm_weight": 0.5}, "data": {"labels": ["a", "b", "c"]})",
     0, false, 3},
    {"bert", R"("task": "classify", "data": {"labels": ["a", "b", "c"]}, "method": {"type": "pfeiffer"})", 0,
     false, 3},
    {"qwen3", R"("task": "similarity", "method": {"layers": [1]})", 2, false, 0},
    {"llama",
     R"("task": "multiple_choice", "task_options": {"lm_weight": 1}, "data": {"choices": ["", "", ""]},
                 "method": {"type": "prefix", "tokens": 3})",
     3, true, 3},
    {"roberta", R"("task": "multiple_choice", "data": {"choices": ["", ""]})", 2, true, 2},
    {"llama", R"("task": "dpo", "task_options": {"beta": 0.5}, "method": {"dropout": 0.1})", 2, true, -1},
}};

inline v1::Examples RandomExamples(const TaskCase& task, bool causal) {
  v1::Examples examples;
  uint64_t key = 0;
  const auto text = [&](bool starts, bool ends) {
    std::vector<int32_t> ids(2 + (key = Mix(key, 0)) % 9);
    for (int32_t& id : ids) id = static_cast<int32_t>((key = Mix(key, 0)) % 300);
    if (causal && task.answers >= 0 && starts) ids.front() = kStartToken;
    if (causal && task.answers >= 0 && ends) ids.back() = kExtractToken;
    v1::Examples one;
    Append(ids, ids.size(), one);
    const bool predicted = task.answers < 0 ? ends : std::string_view(task.keys).contains("lm_weight");
    for (int i = starts ? 1 : 0; i < std::ssize(ids); ++i) one.set_supervised(i, predicted && ids[i] >= 0);
    return one;
  };
  for (int i = 0; i < 7; ++i) {
    const v1::Examples first = text(true, task.branches == 0);
    Append(task.has_stem || task.branches == 0 ? ExampleAt(first, 0) : Example(), examples);
    for (int branch = 0; branch < task.branches; ++branch)
      AddBranch(ExampleAt(text(!task.has_stem, true), 0), examples);
    if (task.answers >= 0) examples.add_labels(static_cast<float>(i % (task.answers > 0 ? task.answers : 5)));
  }
  return examples;
}

inline SyntheticJob TaskJob(const Rig& rig, const TaskCase& task, const std::string& name = "a") {
  SyntheticJob made = rig.MakeJob(
      fmt::format(R"({{"name": "{}", {}, "train": {{"steps": 4, "batch_size": 4}}}})", name, task.keys));
  const v1::Examples examples = RandomExamples(task, rig.base.spec().causal);
  made.data.train = TrainingShard(examples, made.job.spec().train(), 0, 99);
  made.data.eval = HeldOutShard(examples);
  return made;
}

}  // namespace graft
