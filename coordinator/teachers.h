#pragma once

#include "checkpoints/base_files.h"
#include "coordinator/sources.h"

// Planning the task distill. Everything throws InputError.
namespace graft {

// A teacher that is `base`, which must be a decoder with the student's vocabulary.
v1::Teacher DescribeTeacher(const v1::Base& base, const BaseTexts& texts,
                            const std::string& student_tokenizer);

// That, for the base which a job's task.teacher_base names.
using TeacherFinder = std::function<v1::Teacher(const std::string& name)>;

// Gives the job its teacher, if it needs one. Returns the tokens that an example may have.
int AttachTeacher(v1::Job& job, const ModelSpec& model, const TeacherFinder& find_base,
                  const SourceFinder& find_adapter);

}  // namespace graft
