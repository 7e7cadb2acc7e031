#include "datasets/template.h"

#include <algorithm>

#include "common/text.h"
#include "datasets/chat/messages.h"

namespace graft {

Template::Template(std::string_view source, FieldNames& layout) : literals_(1) {
  for (size_t at = 0; at < source.size(); ++at) {
    const char letter = source[at];
    if (letter != '{' && letter != '}') {
      literals_.back() += letter;
    } else if (source.substr(at + 1).starts_with(letter)) {
      literals_.back() += source[++at];
    } else {
      const size_t close = source.find_first_of("{}", at + 1);
      if (letter == '}' || close == std::string_view::npos || source[close] == '{' || close == at + 1) {
        throw InputError(
            "the brace at character {} of the template does not enclose a field. Write {{{{ and }}}} for "
            "braces.",
            at + 1);
      }
      constexpr std::string_view kJsonSuffix = "|json";
      std::string_view name = source.substr(at + 1, close - at - 1);
      const bool allows_messages = name.ends_with(kJsonSuffix);
      if (allows_messages) name.remove_suffix(kJsonSuffix.size());
      const size_t index = std::ranges::find(layout, name) - layout.begin();
      if (index == layout.size()) layout.emplace_back(name);
      fields_.push_back({std::string(name), index, allows_messages});
      literals_.emplace_back();
      at = close;
    }
  }
}

std::string Template::Render(const Record& record) const {
  std::string text = literals_[0];
  for (size_t i = 0; i < fields_.size(); ++i)
    text.append(record.values[fields_[i].index].value_or("")).append(literals_[i + 1]);
  return text;
}

OrderedJson Template::RenderMessagesOrText(const Record& record) const {
  const std::string text = Render(record);
  const bool is_one_field = fields_.size() == 1 && Trim(literals_[0]).empty() && Trim(literals_[1]).empty();
  return is_one_field && !fields_[0].allows_messages ? ReadMessagesOrText(text) : OrderedJson(text);
}

void Template::RequireNoMessages(const Record& record) const {
  for (const Field& field : fields_) {
    const std::optional<std::string>& value = record.values[field.index];
    if (field.allows_messages || !value || !FindMessages(*value)) continue;
    throw InputError(
        "the field \"{0}\" holds chat messages, which this template would write as JSON text. Make "
        "\"{{{0}}}\" a whole "
        "prompt or answer, select one text as in \"{{{0}[0].content}}\", or write \"{{{0}|json}}\" to train "
        "on the JSON.",
        field.name);
  }
}

bool Template::HasNullIn(const Record& record) const {
  return std::ranges::any_of(fields_, [&](const Field& field) { return !record.values[field.index]; });
}

bool Template::HasOnlyBlankFields(const Record& record) const {
  return !fields_.empty() && std::ranges::all_of(fields_, [&](const Field& field) {
    return !record.values[field.index] || Trim(*record.values[field.index]).empty();
  });
}

}  // namespace graft
