#pragma once

#include <string>
#include <vector>

#include "graft/v1/job.pb.h"

namespace graft {

class Layout;

inline constexpr size_t kCombinedLimit = 16;  // Methods in one job.

// What method.type can name.
struct MethodKind {
  std::string type;
  // Fills in the spec's defaults, checks it, and adds one or more Methods. Throws InputError.
  void (*add)(Layout&, v1::MethodSpec&);
  double learning_rate;
  std::vector<std::string> options;

  bool Has(const std::string& option) const;
};

const std::vector<MethodKind>& MethodKinds();

// Throws InputError for an unknown type.
const MethodKind& KindNamed(std::string_view type);
// LoRA if the spec has no type. Also throws for an option that the method does not have.
const MethodKind& KindOf(const v1::MethodSpec& spec);

// `spec`, less the options that the method does not have.
v1::MethodSpec OptionsFor(const MethodKind& kind, v1::MethodSpec spec);

// The methods of a list, or else the one.
std::vector<v1::MethodSpec*> PartsOf(v1::MethodSpec& spec);

// The adapters that a job's on_top_of and methods name, each once.
std::vector<std::string> ReferenceNames(const v1::JobSpec& spec);

// An option's value, or `fallback` if it is not `set`. Throws InputError unless it is in the range.
int WholeOption(const char* key, bool set, int value, int fallback, int least, int most);
// It must be more than 0.
double PositiveOption(const char* key, bool set, double value, double fallback);
// It must be at least 0 and less than 1.
double FractionOption(const char* key, bool set, double value, double fallback);

void AddBitFit(Layout& layout, v1::MethodSpec& spec);
void AddBottleneck(Layout& layout, v1::MethodSpec& spec);
void AddDiffPruning(Layout& layout, v1::MethodSpec& spec);
void AddDora(Layout& layout, v1::MethodSpec& spec);
void AddFull(Layout& layout, v1::MethodSpec& spec);
void AddFusion(Layout& layout, v1::MethodSpec& spec);
void AddGist(Layout& layout, v1::MethodSpec& spec);
void AddIa3(Layout& layout, v1::MethodSpec& spec);
void AddLora(Layout& layout, v1::MethodSpec& spec);
void AddLoreft(Layout& layout, v1::MethodSpec& spec);
void AddLotteryTicket(Layout& layout, v1::MethodSpec& spec);
void AddMam(Layout& layout, v1::MethodSpec& spec);
void AddPrefix(Layout& layout, v1::MethodSpec& spec);
void AddPrompt(Layout& layout, v1::MethodSpec& spec);
void AddPruning(Layout& layout, v1::MethodSpec& spec);

}  // namespace graft
