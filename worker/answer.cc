#include "worker/answer.h"

#include "common/clock.h"
#include "evaluation/query.h"

namespace graft {

std::optional<std::string> AnswerInTurns(LoadedJob query, Device& device, FrozenModel& model,
                                         size_t working_bytes, const std::function<bool()>& take_turn) {
  struct GivenUp {};
  constexpr double kShortestTurnSeconds = 0.05;
  Executor executor(device, model);
  executor.SetMemoryLimit(working_bytes);
  executor.SetPause([&, due = 0.0]() mutable {
    const double start = SteadySeconds();
    if (start < due) return;
    if (!take_turn()) throw GivenUp();
    due = SteadySeconds() + std::max(kShortestTurnSeconds, SteadySeconds() - start);
  });
  QueryInputs inputs{.base = *query.base,
                     .find =
                         [&](const std::string& name) {
                           if (!query.files.contains(name))
                             throw InputError("{} was not sent with the query", name);
                           return query.files.at(name)->file();
                         },
                     .load = [&]() -> Executor& { return executor; }};
  for (std::optional<Checkpoint>& adapter : query.data.references)
    inputs.adapters.push_back(std::move(adapter).value());
  try {
    return Dump(Answer(query.job.query(), inputs));
  } catch (const InputError& error) {
    return Dump({{"refusal", error.what()}});
  } catch (const GivenUp&) {
    return std::nullopt;
  }
}

}  // namespace graft
