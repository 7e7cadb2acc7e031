#include "engine/methods/layout.h"

#include <set>

#include "engine/methods/registry.h"
#include "engine/tasks/labelled.h"
#include "engine/teacher.h"

namespace graft {
namespace {

constexpr size_t kUnitLimit = 64;

std::vector<int> ResolveLayers(v1::MethodSpec& spec, int count) {
  if (spec.has_top_layers() && !spec.layers().empty())
    throw InputError("set either method.layers or method.top_layers");
  const int top = spec.has_top_layers() ? spec.top_layers() : count;
  if (top < 1 || top > count)
    throw InputError("method.layers asks for the top {} layers, and the base has {}", top, count);
  std::set<int> chosen;
  for (int layer = count - top; layer < count && spec.layers().empty(); ++layer) chosen.insert(layer);
  for (const int layer : spec.layers()) {
    if (layer < -count || layer >= count)
      throw InputError("method.layers has {}, and the base's layers are 0 to {}, or -1 for the last", layer,
                       count - 1);
    chosen.insert((layer + count) % count);
  }
  if (spec.has_top_layers() || !spec.layers().empty())
    spec.mutable_layers()->Assign(chosen.begin(), chosen.end());
  spec.clear_top_layers();
  return {std::from_range, chosen};
}

}  // namespace

void Layout::LayOut(v1::Job& job, const ModelSpec& model, bool with_own_methods, AdapterSpec& spec) {
  Layout layout(job, model, spec);
  layout.AddFrozenUnits();
  if (!with_own_methods) {
    spec.units.emplace_back();
    return;
  }
  layout.AddUnit(*job.mutable_spec()->mutable_method());
  Layout(job, model, spec).AddTaskSlots();
  std::set<std::string_view> names;
  for (const auto& slot : spec.slots) {
    if (slot->traits.role <= Role::kFixed && !names.insert(slot->name).second)
      throw InputError("two of the methods would both have {}. Give them different targets or layers.",
                       slot->name);
  }
}

int Layout::IndexOf(const std::string& source) const {
  const auto found = std::ranges::find(job_.references(), source, &v1::Reference::name);
  if (found == job_.references().end())
    throw InputError("the adapter \"{}\" is not among the job's references", source);
  return static_cast<int>(found - job_.references().begin());
}

Layout Layout::Under(const std::string& source) const {
  const int index = IndexOf(source);
  Layout under(job_.references(index).job(), model, spec_);
  under.unit_.name = fmt::format("{}frozen{}.", unit_.name, index);
  under.reference_ = frozen() ? reference_ : index;
  return under;
}

// An adapter brings those that it was trained on top of. One that is already there is not applied twice.
void Layout::AddFrozenUnits() {
  for (const std::string& source : job_.spec().on_top_of()) {
    Layout under = Under(source);
    const auto same = [&](const AdapterSpec::Unit& unit) {
      return unit.applied && unit.job_id == under.job_.id();
    };
    if (std::ranges::any_of(spec_.units, same)) continue;
    under.AddFrozenUnits();
    v1::MethodSpec method = under.job_.spec().method();
    At(source, [&] { under.AddUnit(method); });
  }
}

const AdapterSpec::Unit& Layout::Borrow(const std::string& source) {
  Layout under = Under(source);
  under.unit_.applied = false;
  under.unit_.name.insert(under.unit_.name.size() - 1, "fused");  // It may be applied too.
  v1::MethodSpec method = under.job_.spec().method();
  under.AddUnit(method);
  return spec_.units.back();
}

void Layout::AddUnit(v1::MethodSpec& method) {
  if (spec_.units.size() >= kUnitLimit)
    throw InputError("a job may use at most {} frozen adapters", kUnitLimit - 1);
  const std::vector<v1::MethodSpec*> parts = PartsOf(method);
  if (parts.size() > kCombinedLimit) throw InputError("a job may combine at most {} methods", kCombinedLimit);
  const double first_rate = KindOf(*parts[0]).learning_rate;
  for (v1::MethodSpec* part : parts) {
    const MethodKind& kind = KindOf(*part);
    part->set_type(kind.type);
    rate_ = static_cast<float>(kind.learning_rate / first_rate);
    layers = ResolveLayers(*part, static_cast<int>(model.layers.size()));
    kind.add(*this, *part);
    unit_.types.push_back(kind.type);
  }
  spec_.default_learning_rate = first_rate;
  unit_.job_id = job_.id();
  spec_.units.push_back(std::move(unit_));
}

// They learn at LoRA's rate whatever the method, some of whose rates would throw them off.
void Layout::AddTaskSlots() {
  rate_ = static_cast<float>(KindNamed("lora").learning_rate / spec_.default_learning_rate);
  if (job_.spec().task_options().hidden_weight() > 0) {
    const int width = TeacherSpec(job_, model).width;
    if (width != model.width) spec_.head.projection = DeclareRandom("task.projection", width, model.width);
  }
  if (!HasLabels(job_.spec().task())) return;
  if (spec_.framing.gist)
    throw InputError("gist hides the text from the answer, so it cannot be used for the task {}",
                     job_.spec().task());
  const int outputs = HeadOutputsOf(job_.spec());
  spec_.head = {.weight = Declare("task.head.weight", outputs, model.width),
                .bias = DeclareBias("task.head.bias", outputs),
                .meaning = HeadMeaning(job_.spec())};
  if (model.causal)
    spec_.head.tokens = Declare("task.tokens", kLearnedTokens, model.width,
                                {.spread = 0.035F * model.embedding_scale, .decays = false});
}

const Slot* Layout::Declare(const std::string& name, int rows, int columns, Traits traits) {
  if (frozen() && traits.role == Role::kTrained) traits.role = Role::kFixed;
  traits.rate *= rate_;
  const std::string full = unit_.name + name;
  const Parameter parameter{.name = full,
                            .rows = rows,
                            .columns = columns,
                            .trained = traits.role == Role::kTrained,
                            .sparse = traits.sparse};
  const std::string there = frozen() ? full.substr(full.find('.') + 1) : "";
  return spec_.slots.emplace_back(std::make_unique<Slot>(Slot{parameter, traits, reference_, there})).get();
}

const Slot* Layout::DeclareCopy(const std::string& source, const std::string& name, int rows, int columns) {
  const Slot* slot = Declare(name, rows, columns, {.role = Role::kFixed, .sparse = true});
  if (frozen()) return slot;  // Its own checkpoint has the copy.
  spec_.slots.back()->reference = IndexOf(source);
  spec_.slots.back()->name_there = name;
  return slot;
}

double Layout::MaskSparsity(const std::string& source) const {
  const Layout under = Under(source);
  v1::MethodSpec method = under.job_.spec().method();
  for (const v1::MethodSpec* part : PartsOf(method)) {
    if (part->has_mask_from()) return under.MaskSparsity(part->mask_from());
    if (part->has_sparsity()) return part->sparsity();
  }
  return 0;
}

void Layout::HookAt(Place place, const Method* method) {
  if (unit_.applied) spec_.hooks[place].push_back(method);
}

void Layout::AddVirtualTokens(const Method* method, int count) {
  if (spec_.virtual_tokens != nullptr)
    throw InputError("a job and the adapters under it may have only one of prefix, prompt, mam and gist");
  if (count > model.context - 2)
    throw InputError("method.tokens is {}, which leaves no room in the base's context of {}", count,
                     model.context);
  spec_.virtual_tokens = method;
  spec_.framing.virtual_tokens = count;
}

}  // namespace graft
