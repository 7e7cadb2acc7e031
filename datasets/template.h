#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/json.h"
#include "datasets/records.h"

namespace graft {

// Text with {field} in it. {{ and }} are braces. A value is inserted as it is, and never read for fields.
// {field|json} says that the value is meant as text even if it holds chat messages.
class Template {
 public:
  // Adds the template's fields to `layout`, which several templates may share. Throws InputError.
  Template(std::string_view source, FieldNames& layout);

  // `record` follows that layout. A null value is empty text.
  std::string Render(const Record& record) const;
  // If the template is just one field, ReadMessagesOrText() of its value. Otherwise Render(), as a JSON
  // string.
  OrderedJson RenderMessagesOrText(const Record& record) const;
  // Throws InputError if Render() would write chat messages as text, and the template does not ask for that.
  void RequireNoMessages(const Record& record) const;

  bool HasNullIn(const Record& record) const;
  // Whether it has fields, and `record` has only white space in all of them.
  bool HasOnlyBlankFields(const Record& record) const;

 private:
  struct Field {
    std::string name;
    size_t index;  // In the layout.
    bool allows_messages;
  };

  std::vector<std::string> literals_;  // One more than fields_, which go between them.
  std::vector<Field> fields_;
};

}  // namespace graft
