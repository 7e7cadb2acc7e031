#pragma once

#include <string>
#include <vector>

#include "common/files.h"
#include "datasets/labelled_format.h"

namespace graft {

// The section of a job's data that says how to format its prompts: the one with that number, counting from 1,
// or any if they all agree. Throws InputError, listing them.
v1::DataSpec SectionToPrompt(const v1::DataSpec& spec, std::optional<int> number);

// The first section that is in a chat template.
std::optional<v1::DataSpec> FindChatSection(const v1::DataSpec& spec);

// Passes on each line of a text file, or each record of a data file. Errors get the file and the line.
void ReadInputs(const DataFile& file, RecordQuery query,
                const std::function<void(const std::string&)>& take_line, const RecordVisitor& take_record);

// Throws InputError unless there is just one field.
Record RecordOfOne(const std::string& input, const FieldNames& fields);

}  // namespace graft
