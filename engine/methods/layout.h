#pragma once

#include <cmath>

#include "engine/methods/method.h"

namespace graft {

// What a method's constructor declares itself in. Everything throws InputError.
class Layout {
 public:
  // Lays out the adapters under the job, and then its own methods and its task's head.
  static void LayOut(v1::Job& job, const ModelSpec& model, bool with_own_methods, AdapterSpec& spec);

  template <typename Kind, typename... Arguments>
  void Add(Arguments&&... arguments) {
    unit_.methods.push_back(std::make_unique<Kind>(*this, std::forward<Arguments>(arguments)...));
  }

  const Slot* Declare(const std::string& name, int rows, int columns, Traits traits = {});
  // As torch.nn.Linear starts.
  const Slot* DeclareRandom(const std::string& name, int rows, int columns) {
    return Declare(name, rows, columns, {.spread = 1 / std::sqrt(static_cast<float>(columns))});
  }
  const Slot* DeclareBias(const std::string& name, int columns) {
    return Declare(name, 1, columns, {.decays = false});
  }
  // A fixed slot with the values of the one with the same name in the adapter `source`.
  const Slot* DeclareCopy(const std::string& source, const std::string& name, int rows, int columns);

  // That of the adapter `source`, or of the one that it has its mask from.
  double MaskSparsity(const std::string& source) const;

  LinearChanges& linear(int index) { return spec_.linears[index]; }
  std::vector<Rescaling>& norm(int index) { return spec_.norms[index]; }
  void HookAt(Place place, const Method* method);
  Framing& framing() { return spec_.framing; }
  void AddVirtualTokens(const Method* method, int count);

  // Lays out the own methods of the adapter `source`, frozen, and does not apply them.
  const AdapterSpec::Unit& Borrow(const std::string& source);

  bool frozen() const { return reference_ >= 0; }

  const ModelSpec& model;
  std::vector<int> layers;  // Those that the method is limited to, rising.

 private:
  Layout(const v1::Job& job, const ModelSpec& base, AdapterSpec& spec)
      : model(base), job_(job), spec_(spec) {}

  int IndexOf(const std::string& source) const;
  Layout Under(const std::string& source) const;
  void AddFrozenUnits();
  void AddTaskSlots();
  void AddUnit(v1::MethodSpec& method);

  const v1::Job& job_;
  AdapterSpec& spec_;
  AdapterSpec::Unit unit_;
  int reference_ = -1;  // Which of the top job's references this job is, or is under.
  float rate_ = 1;
};

}  // namespace graft
