#pragma once

#include <string>
#include <vector>

#include "datasets/chat/chat_renderer.h"

// Splits a chat template's output into what the model reads and what it writes. docs/chat.md gives the rules.
// Everything throws InputError.
namespace graft {

// The special tokens that the messages spell are escaped in both texts.
struct Exchange {
  std::string prompt, answer;
  int32_t end_token = 0;  // Follows the answer.
  // False where the template writes an answered turn otherwise than it asks for one.
  bool has_generation_prompt = true;
};

// One for each supervised turn. No text of those turns is lost.
std::vector<Exchange> RenderExchanges(const ChatRenderer& renderer, const Conversation& conversation);

// Asks for the assistant's next turn.
std::string RenderGenerationPrompt(const ChatRenderer& renderer, const Conversation& conversation);

}  // namespace graft
