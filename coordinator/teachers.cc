#include "coordinator/teachers.h"

#include <limits>

#include "common/json.h"
#include "datasets/labels.h"
#include "engine/teacher.h"

namespace graft {
namespace {

std::map<int64_t, std::string> TokensById(const std::string& tokenizer_json) {
  const Json tokenizer = ParseJson(tokenizer_json, "tokenizer.json");
  std::map<int64_t, std::string> tokens;
  ReadingJson("tokenizer.json", [&] {
    for (const auto& [token, id] : tokenizer.at("model").at("vocab").items()) tokens[id] = token;
    for (const Json& added : tokenizer.value("added_tokens", Json::array()))
      tokens[added.at("id")] = added.at("content");
  });
  return tokens;
}

void RequireSameVocabulary(const std::string& teacher_tokenizer, const std::string& student_tokenizer) {
  if (teacher_tokenizer == student_tokenizer) return;
  const std::map<int64_t, std::string> taught = TokensById(teacher_tokenizer);
  const std::map<int64_t, std::string> own = TokensById(student_tokenizer);
  const auto [theirs, ours] = std::ranges::mismatch(taught, own);
  if (theirs == taught.end() && ours == own.end()) return;
  throw InputError(
      "it has another vocabulary than the job's base: {}. Distillation compares them token by token. "
      "Instead, train on answers that it has written.",
      theirs == taught.end() || ours == own.end()
          ? fmt::format("{} tokens against {}", taught.size(), own.size())
          : fmt::format("its token {} is {}, and the base's token {} is {}", theirs->first,
                        Dump(theirs->second), ours->first, Dump(ours->second)));
}

}  // namespace

v1::Teacher DescribeTeacher(const v1::Base& base, const BaseTexts& texts,
                            const std::string& student_tokenizer) {
  At("the teacher " + base.name(), [&] {
    if (!ParseModelSpec(texts.config).causal)
      throw InputError("it is an encoder, and a teacher must be a decoder");
    RequireSameVocabulary(texts.tokenizer, student_tokenizer);
  });
  v1::Teacher teacher;
  *teacher.mutable_base() = base;
  teacher.set_config(texts.config);
  return teacher;
}

int AttachTeacher(v1::Job& job, const ModelSpec& model, const TeacherFinder& find_base,
                  const SourceFinder& find_adapter) {
  if (job.spec().task() != "distill") return std::numeric_limits<int>::max();
  const v1::TaskOptions& options = job.spec().task_options();
  v1::Teacher& teacher = *job.mutable_teacher();
  if (options.has_teacher_base()) {
    teacher = find_base(options.teacher_base());
    teacher.mutable_base()->set_quantization(job.base().quantization());
    if (teacher.base().fingerprint() == job.base().fingerprint()) teacher.Clear();
  }
  const ModelSpec spec = TeacherSpec(job, model);
  if (!options.has_teacher()) return spec.context;
  *teacher.mutable_adapter() = At("task.teacher", [&] {
    return ReferenceOnBase(options.teacher(), teacher.has_base() ? teacher.base() : job.base(),
                           [&](const std::string& name) {
                             Source source = find_adapter(name);
                             if (HasLabels(source.job.spec().task()))
                               throw InputError("{} is a classifier, and a teacher must write text", name);
                             return source;
                           });
  });
  return spec.context - AdapterSpec::Of(teacher.adapter().job(), spec).framing.virtual_tokens;
}

}  // namespace graft
