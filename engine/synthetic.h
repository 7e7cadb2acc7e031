#pragma once

#include <string>
#include <vector>

#include "engine/base_tensors.h"
#include "engine/training_job.h"

// Models and jobs made of random numbers, to test and to time a device with nothing downloaded.
namespace graft {

// The config.json of a well-known shape; empty if there is no such name.
std::string NamedShape(const std::string& name);
std::vector<std::string> ShapeNames();

// Weights of a trained model's magnitude, fixed by their names.
WeightReader RandomWeights();

struct SyntheticJob {
  v1::Job job;
  JobData data;
};

// `spec` gives the method and the training, in steps. The examples have the given lengths, and are one
// batch unless it says otherwise.
SyntheticJob MakeSyntheticJob(v1::JobSpec spec, const ModelSpec& model, const std::vector<int>& lengths,
                              std::span<const v1::Reference> references = {});

}  // namespace graft
