#pragma once

#include "datasets/chat/conversation.h"

// Rewrites of a conversation for chat templates that would drop or refuse part of it. docs/chat.md gives the
// rules.
namespace graft {

// Into the system turn.
void WriteToolListAsText(Conversation& conversation);
// Calls into the assistant's turns, and results into the user's.
void WriteToolCallsAsText(Conversation& conversation);

// Puts each bare function definition in {"type": "function", "function": ...}.
void WrapToolDefinitions(Conversation& conversation);

// Replaces each call id that is not nine letters or digits, as Mistral's templates require. A result with no
// id answers the oldest call that is still open. Throws InputError.
void NumberToolCalls(Conversation& conversation);

void MoveSystemToUser(Conversation& conversation);

}  // namespace graft
