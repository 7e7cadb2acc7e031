#pragma once

#include <string>

#include "common/json.h"
#include "datasets/text_reader.h"

namespace graft {

// Finds the text and the line of each value in a JSON file, so that values are parsed one at a time and
// errors have a location. Everything throws InputError.
class JsonScanner {
 public:
  explicit JsonScanner(const DataFile& file) : reader_(file), name_(file.name) {}

  size_t line() const { return reader_.line(); }

  // These skip white space first.
  bool AtEnd();
  bool Peek(char character) { return !AtEnd() && reader_.Ahead()[0] == character; }
  bool Accept(char character) { return !AtEnd() && reader_.Accept(character); }

  // Empty if the object is not closed within kRecordLimitBytes.
  std::optional<OrderedJson> TryReadObject();
  OrderedJson ReadObject();

  // Inside an object: reads the next key and its colon. Empty after the last member, or at a syntax error.
  std::optional<std::string> ReadKey();
  // Skips a value of any size. With a `depth`, skips the rest of so many open arrays and objects instead.
  void SkipValue(int depth = 0);

 private:
  TextReader reader_;
  std::string name_;
};

}  // namespace graft
