#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "datasets/chat/conversation.h"

// Checks that a chat template's output has what a turn says.
namespace graft {

// Names the part of an assistant's turn that is missing from `answer`: its reasoning, its text, or a tool
// call. Only white space may be lost.
std::optional<std::string> FindLostAnswerPart(const Turn& turn, std::string_view answer);

// Whether `output` has the longest word of `text`. Templates trim, escape and edit text that is not
// supervised, so this only tells whether they wrote it at all.
bool HasLongestWord(std::string_view output, std::string_view text);

}  // namespace graft
