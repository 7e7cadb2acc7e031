#include "job_file/sweep.h"

#include <cmath>
#include <set>

#include "common/error.h"
#include "common/random.h"
#include "common/text.h"
#include "job_file/job_keys.h"

namespace graft {
namespace {

using Entry = YamlReader::Entry;
using Combination = std::vector<Entry>;

std::string LastPartOf(const std::string& key) { return key.substr(key.rfind('.') + 1); }

// A key, and the values that it may take: those of a list, or of a range.
class Axis {
 public:
  Axis(const YamlReader& reader, const Entry& entry) : entry_(entry) {
    if (entry.value.IsSequence() && entry.value.size() > 0) return;
    if (!entry.value.IsMap())
      throw InputError("{}: in a sweep, {} takes a list of values, or {{min: A, max: B}}",
                       reader.Place(entry.key_node), entry.key);
    for (const Entry& part : reader.Entries(entry.value, entry.key)) {
      if (part.key == "log") {
        logarithmic_ = reader.ReadFlag(part.value, "log");
      } else if (part.key == "min" || part.key == "max") {
        (part.key == "min" ? least_ : most_) = reader.ReadNumber<double>(part.value, part.key);
      } else {
        reader.RefuseKey(part, entry.key, {"min", "max", "log"});
      }
    }
    if (!(least_ < most_) || (logarithmic_ && least_ <= 0))
      throw InputError("{}: {} needs a min below its max, and above 0 with log", reader.Place(entry.key_node),
                       entry.key);
  }

  // 0 for a range.
  size_t size() const { return entry_.value.IsSequence() ? entry_.value.size() : 0; }
  Entry At(size_t index) const { return {entry_.key, entry_.key_node, entry_.value[index]}; }

  Entry Draw(uint64_t seed) const {
    const uint64_t key = Mix(seed, entry_.key);
    if (size() > 0) return At(key % size());
    const double end = most_ + (IsWhole() ? 1 : 0);
    const double share = Uniform(key);
    const double value =
        logarithmic_ ? least_ * std::pow(end / least_, share) : std::lerp(least_, end, share);
    const double rounded = IsWhole() ? std::floor(value) : std::stod(fmt::format("{:.3g}", value));
    return {entry_.key, entry_.key_node,
            YAML::Node(fmt::format("{:.15g}", std::clamp(rounded, least_, most_)))};
  }

 private:
  bool IsWhole() const {
    const google::protobuf::FieldDescriptor* field = nullptr;
    for (const auto* section :
         {v1::TrainSpec::descriptor(), v1::MethodSpec::descriptor(), v1::TaskOptions::descriptor(),
          v1::DataSpec::descriptor(), v1::Retrieval::descriptor()}) {
      if (field == nullptr) field = section->FindFieldByName(LastPartOf(entry_.key));
    }
    return field == nullptr || field->cpp_type() != google::protobuf::FieldDescriptor::CPPTYPE_DOUBLE;
  }

  Entry entry_;
  double least_ = NAN, most_ = NAN;
  bool logarithmic_ = false;
};

class SweepPlan {
 public:
  SweepPlan(const YamlReader& reader, const YAML::Node& node) : reader_(reader), place_(reader.Place(node)) {
    for (const Entry& entry : reader.Entries(node, "sweep")) {
      const std::string path = "sweep." + entry.key;
      if (entry.key == "samples") {
        samples_ = reader.ReadNumber<int32_t>(entry.value, path);
      } else if (entry.key == "seed") {
        seed_ = reader.ReadNumber<int32_t>(entry.value, path);
      } else if (entry.key == "early_stopping" && entry.value.IsScalar()) {
        if (reader.ReadFlag(entry.value, path)) options.mutable_early_stopping();
      } else if (entry.key == "early_stopping" || entry.key == "metric") {
        reader.Read(entry, "sweep", options);
      } else {
        AddAxes(entry);
      }
    }
    if (axes_.empty())
      throw InputError("{}: a sweep needs a key to vary, such as train.learning_rate: [1e-4, 3e-4]", place_);
  }

  std::vector<Combination> Combinations() const { return samples_ ? Samples(*samples_) : Grid(); }

  // A list is written with + between its items.
  std::string TextOf(const YAML::Node& value, int depth = 0) const {
    if (value.IsNull()) return "none";
    if (value.IsScalar() || depth > 3) return reader_.Text(value, "a sweep's value");
    std::vector<std::string> parts;
    for (const auto& item : value) {
      parts.push_back(value.IsMap() ? TextOf(item.first, depth + 1) + "=" + TextOf(item.second, depth + 1)
                                    : TextOf(item, depth + 1));
    }
    return Join(parts, "+");
  }

  v1::Sweep options;

 private:
  // A section's keys may also be nested under it.
  void AddAxes(const Entry& entry) {
    constexpr size_t kAxisLimit = 32;
    const std::vector<std::string> sections = {"data", "method", "task", "train"};
    if (entry.value.IsMap() && std::ranges::contains(sections, entry.key)) {
      for (const Entry& inner : reader_.Entries(entry.value, entry.key))
        AddAxes({entry.key + "." + inner.key, inner.key_node, inner.value});
      return;
    }
    const bool known = entry.key != "name" && entry.key != "sweep" &&
                       v1::JobSpec::descriptor()->FindFieldByName(entry.key) != nullptr;
    if (!known && !entry.key.contains('.'))
      reader_.RefuseKey(entry, "a sweep", {"samples", "seed", "metric", "early_stopping"});
    if (axes_.size() == kAxisLimit)
      throw InputError("{}: a sweep may vary at most {} keys", place_, kAxisLimit);
    axes_.emplace_back(reader_, entry);
  }

  std::vector<Combination> Grid() const {
    std::vector<Combination> all(1);
    for (const Axis& axis : axes_) {
      if (axis.size() == 0)
        throw InputError("{}: a sweep with a range needs samples: how many jobs to draw", place_);
      if (all.size() * axis.size() > kSweepJobLimit)
        throw InputError("{}: the grid has more than {} jobs. Set samples to draw some of them.", place_,
                         kSweepJobLimit);
      for (const Combination& start : std::exchange(all, {})) {
        for (size_t i = 0; i < axis.size(); ++i) all.emplace_back(start).push_back(axis.At(i));
      }
    }
    return all;
  }

  // No two are the same, so a small grid may give fewer. More samples start with the same ones.
  std::vector<Combination> Samples(int count) const {
    constexpr int kDrawsEach = 30;
    if (count < 1 || count > kSweepJobLimit)
      throw InputError("{}: sweep.samples must be between 1 and {}", place_, kSweepJobLimit);
    std::vector<Combination> drawn;
    std::set<std::string> seen;
    for (int draw = 0; draw < kDrawsEach * count && std::ssize(drawn) < count; ++draw) {
      Combination combination;
      std::string text;
      for (const Axis& axis : axes_)
        text += TextOf(combination.emplace_back(axis.Draw(Mix(seed_, draw))).value) + "\n";
      if (seen.insert(text).second) drawn.push_back(std::move(combination));
    }
    return drawn;
  }

  const YamlReader& reader_;
  std::string place_;
  std::vector<Axis> axes_;
  std::optional<int> samples_;
  uint64_t seed_ = 0;
};

// "dates-learning_rate=1e-4-rank=8", or by its number where that would not do as a folder's name.
std::string NameOfMember(const v1::Sweep& sweep, size_t number, std::set<std::string>& taken) {
  constexpr size_t kLongest = 100;
  std::string suffix;
  for (const v1::Sweep::Setting& setting : sweep.settings())
    suffix += "-" + LastPartOf(setting.key()) + "=" + setting.value();
  std::ranges::replace_if(
      suffix,
      [](unsigned char letter) {
        return std::isalnum(letter) == 0 && !std::string_view("-=+.").contains(static_cast<char>(letter));
      },
      '_');
  const bool fits = sweep.name().size() + suffix.size() <= kLongest && !suffix.ends_with('.') &&
                    taken.insert(Lower(suffix)).second;
  return sweep.name() + (fits ? suffix : fmt::format("-{}", number));
}

}  // namespace

void ExpandSweep(const YamlReader& reader, const YAML::Node& node, const v1::JobSpec& spec,
                 const std::function<void(v1::JobSpec)>& visit) {
  if (spec.name().empty()) throw InputError("{}: a job needs a name", reader.Place(node));
  const SweepPlan plan(reader, node);
  std::set<std::string> taken;
  size_t number = 0;
  for (const Combination& combination : plan.Combinations()) {
    v1::JobSpec member = spec;
    v1::Sweep& sweep = *member.mutable_sweep() = plan.options;
    sweep.set_name(spec.name());
    for (const Entry& entry : combination) {
      ReadSetting(reader, entry, member);
      v1::Sweep::Setting& setting = *sweep.add_settings();
      setting.set_key(entry.key);
      setting.set_value(plan.TextOf(entry.value));
    }
    if (std::ranges::any_of(
            combination,
            [](const Entry& entry) { return entry.key == "method" || entry.key == "method.type"; }) &&
        member.method().combined().empty())
      KeepOptionsOf(member.method().type(), *member.mutable_method());
    member.set_name(NameOfMember(sweep, ++number, taken));
    visit(std::move(member));
  }
}

}  // namespace graft
