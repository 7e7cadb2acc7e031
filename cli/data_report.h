#pragma once

#include "cli/table.h"
#include "common/json.h"
#include "datasets/prepare.h"

// What `graft check` says of a job's data.
namespace graft {

// The keys that docs/data.md lists.
Json DataReport(const PreparedData& data, const Tokenizer& tokenizer);

// The same for people: its counts and warnings, and its examples with the supervised parts between «marks».
std::vector<TableRow> DataRows(const Json& report);
std::vector<TableRow> PreviewRows(const Json& report);

// A data spec as JSON, without the text of data.chat_template, which is too long to print.
Json RemoveChatTemplateSources(Json data);

}  // namespace graft
