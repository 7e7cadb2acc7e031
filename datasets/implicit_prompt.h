#pragma once

#include <string>

#include "common/json.h"

// Preference pairs whose two texts each start with the prompt.
namespace graft {

// Whether `text` has turns that start with "\n\nHuman:" and "\n\nAssistant:", as in HH-RLHF.
bool IsTranscript(const std::string& text);
// The list of messages in such a text.
OrderedJson ParseTranscript(const std::string& text);

// The length of the prompt: in transcripts, up to the end of the last "Assistant:" that they share, and in
// other texts, up to the white space before the first word that differs.
size_t MeasureImplicitPrompt(const std::string& chosen, const std::string& rejected);

}  // namespace graft
