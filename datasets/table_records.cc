#include "datasets/table_records.h"

#include <algorithm>
#include <ranges>

#include "common/error.h"
#include "common/text.h"
#include "datasets/text_reader.h"

// libcsv would do for RFC 4180, but it reports no lines, and must either refuse a quote inside a plain cell
// or let an unclosed one swallow the rows after it.
namespace graft {
namespace {

constexpr int kHeaderSearchRows = 50;

struct Dialect {
  char separator;
  bool quotes = true;
  bool padded = false;  // Spaces follow each separator.
};

struct Row {
  size_t line = 0;
  std::vector<std::string> cells;
  bool bad_quote = false;  // A quoted cell is not closed, or goes on after its closing quote.
  bool too_long = false;

  // Spreadsheets write empty cells at the end of rows.
  size_t FilledWidth() const {
    size_t width = cells.size();
    while (width > 0 && Trim(cells[width - 1]).empty()) --width;
    return width;
  }
};

class RowScanner {
 public:
  RowScanner(const DataFile& file, Dialect how) : dialect(how), reader_(file) {}

  // The next row that is not blank.
  bool Next(Row& row) {
    while (!reader_.AtEnd()) {
      row.line = reader_.line();
      row.cells.clear();
      row.bad_quote = row.too_long = false;
      size_t bytes = 0;
      do {
        if (dialect.padded && !row.cells.empty()) reader_.SkipAll(" ");
        ScanCell(row);
        bytes += sizeof(std::string) + row.cells.back().size();
        row.too_long |= bytes > kRecordLimitBytes;
      } while (!row.too_long && reader_.Accept(dialect.separator));
      reader_.Accept('\n');
      if (row.FilledWidth() > 0 || row.bad_quote || row.too_long) return true;
    }
    return false;
  }

  Dialect dialect;

 private:
  void ScanCell(Row& row) {
    std::string& cell = row.cells.emplace_back();
    const auto find_end = [&](std::string_view text) {
      const auto* end = std::ranges::find_if(
          text, [&](char letter) { return letter == dialect.separator || letter == '\n'; });
      return end == text.end() ? std::string_view::npos : end - text.begin();
    };
    if (!dialect.quotes || !reader_.Accept('"')) {
      reader_.TakeUntil(find_end, cell);
      return;
    }
    while (true) {
      reader_.TakeUntil([](std::string_view text) { return text.find('"'); }, cell);
      row.bad_quote |= !reader_.Accept('"');
      if (cell.size() > kRecordLimitBytes || !reader_.Accept('"')) break;
      cell += '"';
    }
    std::string rest;
    row.too_long = !reader_.TakeUntil(find_end, rest);
    row.bad_quote |= !Trim(rest).empty();
  }

  TextReader reader_;
};

// How a table is laid out.
struct Table {
  Dialect dialect;
  Row header;  // Its line is 0 if it is not in the file.
  FieldPlaces places;

  // It stands at the first record.
  RowScanner Open(const DataFile& file) const {
    RowScanner scanner(file, {dialect.separator});  // As when the header was found.
    for (Row row; row.line < header.line && scanner.Next(row);) continue;
    scanner.dialect = dialect;
    return scanner;
  }

  std::optional<std::string> FaultIn(const Row& row) const {
    if (row.bad_quote)
      return "a cell starts with a quote, but does not end with one. Inside quotes, write a quote as \"\".";
    if (row.too_long) return fmt::format("this row is longer than {}", ByteSize(kRecordLimitBytes));
    if (row.cells.size() < header.FilledWidth() || row.FilledWidth() > header.cells.size()) {
      return fmt::format(
          "this row has {} cells, and the table has {} columns. Put a cell in quotes if it holds a "
          "separator or a line break.",
          row.cells.size(), header.cells.size());
    }
    if (row.cells == header.cells) return "this row repeats the names of the columns. Remove it.";
    return std::nullopt;
  }

  // The number of records, if they are all well-formed.
  std::optional<size_t> CountWith(const DataFile& file, bool quotes) const {
    RowScanner trial = Open(file);
    trial.dialect.quotes = quotes;
    size_t count = 0;
    for (Row row; trial.Next(row); ++count) {
      if (FaultIn(row)) return std::nullopt;
    }
    return count;
  }
};

bool IsPadded(const Row& header) {
  return header.cells.size() > 1 && !header.cells[0].starts_with(' ') &&
         std::all_of(header.cells.begin() + 1, header.cells.end(),
                     [](const std::string& cell) { return cell.starts_with(' '); });
}

std::string_view SeparatorsToTry(const DataFile& file) {
  return FileFormat(file.name) == ".csv" ? ",;\t|" : "\t,;|";
}

Table FindHeader(const DataFile& file, const RecordQuery& query) {
  std::optional<Table> best;
  Row widest;
  for (const char separator : SeparatorsToTry(file)) {
    RowScanner scanner(file, {separator});
    Row row;
    for (int tried = 0; tried < kHeaderSearchRows && scanner.Next(row); ++tried) {
      if (best && row.line >= best->header.line) break;
      if (row.FilledWidth() > 1 && (widest.FilledWidth() <= 1 || row.line < widest.line)) widest = row;
      if (widest.cells.empty()) widest = row;
      const auto places =
          At(fmt::format("{}:{}", file.name, row.line), [&] { return FindFields(query.layouts, row.cells); });
      if (places) best = Table{{.separator = separator, .padded = IsPadded(row)}, row, *places};
    }
  }
  if (!best)
    throw InputError("{} {}", file.name, DescribeMissingField(query, query.layouts, widest.cells, "column"));
  return *best;
}

Table WithNamedColumns(const DataFile& file, const RecordQuery& query) {
  const std::optional<FieldPlaces> places = FindFields(query.layouts, query.columns);
  if (!places)
    throw InputError("data.columns {}", DescribeMissingField(query, query.layouts, query.columns, "column"));
  const auto split_by = [&](char separator) { return Table{{separator}, {.cells = query.columns}, *places}; };
  for (const char separator : SeparatorsToTry(file)) {
    Row first;
    if (split_by(separator).Open(file).Next(first) && !split_by(separator).FaultIn(first))
      return split_by(separator);
  }
  return split_by(SeparatorsToTry(file)[0]);
}

// Some TSV files quote as CSV does. In the others a quote is an ordinary character.
bool TabbedTableQuotes(const Table& table, const DataFile& file) {
  const std::optional<size_t> quoted = table.CountWith(file, true);
  const std::optional<size_t> bare = table.CountWith(file, false);
  if (quoted && bare && *quoted != *bare) {
    throw InputError(
        "{} has {} rows if quotes enclose cells, and {} if they are plain text. Save it as CSV or JSON "
        "Lines.",
        file.name, *quoted, *bare);
  }
  return quoted.has_value() || !bare.has_value();
}

}  // namespace

void ReadTableRecords(const DataFile& file, const RecordQuery& query, const RecordVisitor& visit) {
  Table table = query.columns.empty() ? FindHeader(file, query) : WithNamedColumns(file, query);
  if (table.dialect.separator == '\t') table.dialect.quotes = TabbedTableQuotes(table, file);
  RowScanner scanner = table.Open(file);
  for (Row row; scanner.Next(row);) {
    if (const std::optional<std::string> fault = table.FaultIn(row))
      throw InputError("{}:{}: {}", file.name, row.line, *fault);
    const std::vector<std::optional<std::string>> values(std::from_range, row.cells | std::views::as_rvalue);
    Record record = At(fmt::format("{}:{}", file.name, row.line),
                       [&] { return BuildRecord(query, table.places, table.header.cells, values); });
    record.line = row.line;
    visit(record);
  }
}

}  // namespace graft
