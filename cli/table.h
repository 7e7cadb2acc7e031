#pragma once

#include <string>
#include <vector>

namespace graft {

using TableRow = std::vector<std::string>;

// One line a row, in aligned columns. Control characters in a cell become spaces, so that nobody's text can
// drive the terminal.
std::vector<std::string> AlignColumns(const std::vector<TableRow>& rows);
void PrintTable(const std::vector<TableRow>& rows);

// `text` with no control characters but line breaks and tabs.
std::string Printable(std::string text);

// "2027-01-02 15:04:05", in the local zone.
std::string LocalTime(double unix_seconds);

}  // namespace graft
