#pragma once

#include <functional>

#include "engine/executor.h"
#include "engine/round.h"

// A finished adapter, or with null the bare base, on examples that fit the context.
namespace graft {

// What training would report of them as held-out data.
v1::Evaluation Evaluate(Executor& executor, const v1::Job& job, const Adapter* adapter,
                        const v1::Examples& examples);

// Shows each example in turn with its outputs.
void ForEachOutput(Executor& executor, const Adapter* adapter, const v1::Examples& examples,
                   const std::function<void(const Example&, const Outputs&)>& visit);

// Throws InputError unless the model can read an example of which that is the context.
void RequireReadable(const Example& example, int context, const ModelSpec& model);

}  // namespace graft
