#pragma once

#include <functional>
#include <optional>
#include <string>

#include "worker/loader.h"

namespace graft {

// Runs a query in that much memory, besides its adapters', and returns its JSON. Bad input is an answer too,
// {"refusal": why}. Between passes it calls `take_turn`, for about as long as it has run itself. If that
// returns false, it gives up and returns nothing.
std::optional<std::string> AnswerInTurns(LoadedJob query, Device& device, FrozenModel& model,
                                         size_t working_bytes, const std::function<bool()>& take_turn);

}  // namespace graft
