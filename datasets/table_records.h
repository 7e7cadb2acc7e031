#pragma once

#include "datasets/records.h"

namespace graft {

// Reads a table. Its header is the first row that, under some separator, names the wanted fields, so a title
// above it does no harm. Blank rows are skipped.
void ReadTableRecords(const DataFile& file, const RecordQuery& query, const RecordVisitor& visit);

}  // namespace graft
