#pragma once

#include "datasets/records.h"

namespace graft {

// Reads an array of objects, objects one after another, an object that wraps such an array, or a table in one
// object, whatever the file is called.
void ReadJsonRecords(const DataFile& file, const RecordQuery& query, const RecordVisitor& visit);

}  // namespace graft
