#include "datasets/json_records.h"

#include <algorithm>

#include "datasets/chat/messages.h"
#include "datasets/json_scanner.h"
#include "datasets/json_tables.h"
#include "datasets/record_json.h"

namespace graft {
namespace {

class JsonRecordReader {
 public:
  JsonRecordReader(const DataFile& file, const RecordQuery& query, const RecordVisitor& visit)
      : file_(file), query_(query), visit_(visit) {}

  void Read() {
    JsonScanner scanner(file_);
    if (scanner.Accept('[')) {
      ReadArrayElements(scanner);
      RequireEnd(scanner);
      return;
    }
    if (ReadAsSingleValue()) return;
    while (!scanner.AtEnd()) ReadRecord(scanner);
  }

 private:
  void RequireEnd(JsonScanner& scanner) const {
    if (!scanner.AtEnd())
      throw InputError("{}:{}: there is more text after the array", file_.name, scanner.line());
  }

  void ReadArrayElements(JsonScanner& scanner) {
    while (!scanner.Accept(']')) ReadRecord(scanner);
  }

  void ReadRecord(JsonScanner& scanner) {
    const size_t line = scanner.line();
    Visit(scanner.ReadObject(), line);
    scanner.Accept(',');
  }

  // Returns false, having visited nothing, unless the file is one object that holds all of the records.
  bool ReadAsSingleValue() {
    JsonScanner scanner(file_);
    scanner.AtEnd();
    const size_t line = scanner.line();
    if (const std::optional<OrderedJson> object = scanner.TryReadObject()) {
      if (!scanner.AtEnd()) return false;
      const std::string location = fmt::format("{}:{}", file_.name, line);
      if (const auto rows = At(location, [&] { return ExpandJsonTable(*object, query_.layouts); })) {
        for (const OrderedJson& row : *rows) Visit(row, line);
        return true;
      }
      if (FindJsonFields(*object, query_.layouts)) return false;
    }
    const FieldNames keys = FindKeysOfRecordArrays();
    if (keys.size() > 1) {
      throw InputError(
          "{} has lists of records under several keys: {:.400}. Put each list in a file of its own.",
          file_.name, Join(keys));
    }
    if (!keys.empty()) ReadWrappedArray(keys[0]);
    return !keys.empty();
  }

  // A message, or one of the segments of an Axolotl record, may have a "text" key without being a record.
  bool IsRecord(const std::string& array_key, const OrderedJson& object) const {
    return array_key != "segments" && !IsMessage(object) && FindJsonFields(object, query_.layouts);
  }

  // Streams through the file's first object, which may be larger than a record.
  FieldNames FindKeysOfRecordArrays() const {
    FieldNames keys;
    JsonScanner scanner(file_);
    scanner.Accept('{');
    while (const std::optional<std::string> key = scanner.ReadKey()) {
      const bool is_array = scanner.Accept('[');
      if (is_array && scanner.Peek('{') && IsRecord(*key, scanner.ReadObject())) keys.push_back(*key);
      scanner.SkipValue(/*depth=*/is_array ? 1 : 0);
    }
    return keys;
  }

  void ReadWrappedArray(const std::string& array_key) {
    JsonScanner scanner(file_);
    scanner.Accept('{');
    while (const std::optional<std::string> key = scanner.ReadKey()) {
      if (key == array_key && scanner.Accept('[')) {
        ReadArrayElements(scanner);
      } else {
        scanner.SkipValue();
      }
    }
    if (!scanner.Accept('}'))
      throw InputError("{}:{}: expected a key or a closing brace", file_.name, scanner.line());
    RequireEnd(scanner);
  }

  void Visit(const OrderedJson& object, size_t line) {
    Record record = At(fmt::format("{}:{}", file_.name, line), [&] { return ToRecord(object); });
    record.line = line;
    visit_(record);
  }

  Record ToRecord(const OrderedJson& object) {
    const FieldNames keys = ListJsonKeys(object);
    const std::span<const FieldNames> layouts =
        layout_ ? std::span(query_.layouts).subspan(*layout_, 1) : query_.layouts;
    std::optional<FieldPlaces> places = FindFields(layouts, keys);
    if (!places) throw InputError("this record {}", DescribeMissingField(query_, layouts, keys, "key"));
    layout_ = places->layout = layout_.value_or(places->layout);
    std::vector<std::optional<std::string>> values;
    values.reserve(object.size());
    for (const OrderedJson& value : object) values.push_back(ToFieldText(value));
    return BuildRecord(query_, *places, keys, values);
  }

  const DataFile& file_;
  const RecordQuery& query_;
  const RecordVisitor& visit_;
  std::optional<size_t> layout_;  // The first record decides it for the file.
};

}  // namespace

void ReadJsonRecords(const DataFile& file, const RecordQuery& query, const RecordVisitor& visit) {
  JsonRecordReader(file, query, visit).Read();
}

}  // namespace graft
