#include "cli/table.h"

#include <fmt/chrono.h>

#include <algorithm>

#include "common/text.h"

namespace graft {

std::string Printable(std::string text) {
  std::ranges::replace_if(
      text,
      [](unsigned char letter) {
        return (letter < ' ' && letter != '\n' && letter != '\t') || letter == 0x7f;
      },
      ' ');
  return text;
}

std::vector<std::string> AlignColumns(const std::vector<TableRow>& rows) {
  const auto starts_character = [](unsigned char byte) { return (byte & 0xc0) != 0x80; };
  std::vector<size_t> widths;
  for (const TableRow& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i + 1 < row.size(); ++i)
      widths[i] = std::max<size_t>(widths[i], std::ranges::count_if(row[i], starts_character));
  }
  std::vector<std::string> lines;
  for (const TableRow& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) line += fmt::format("{:{}}", row[i], widths[i] + 2);
    std::ranges::replace(line, '\n', ' ');
    lines.push_back(Printable(line.substr(0, line.find_last_not_of(' ') + 1)));
  }
  return lines;
}

void PrintTable(const std::vector<TableRow>& rows) {
  for (const std::string& line : AlignColumns(rows)) fmt::print("{}\n", line);
}

std::string LocalTime(double unix_seconds) {
  return fmt::format("{:%Y-%m-%d %H:%M:%S}", fmt::localtime(static_cast<std::time_t>(unix_seconds)));
}

}  // namespace graft
