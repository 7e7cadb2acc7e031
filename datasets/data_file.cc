#include "datasets/data_file.h"

#include <zlib.h>

#include <algorithm>
#include <vector>

#include "common/error.h"
#include "common/text.h"

namespace graft {

std::string FileFormat(const std::string& name) {
  static const std::vector<std::string> kFormats = {".csv",    ".tsv", ".json", ".jsonl",
                                                    ".ndjson", ".txt", ".md"};
  const Path lower = Lower(name);
  std::string format = (lower.extension() == ".gz" ? lower.stem() : lower).extension();
  if (format == ".parquet" || format == ".xlsx" || format == ".xls") {
    const bool parquet = format == ".parquet";
    throw InputError(
        "{} is {} file. Convert it with: python -c 'import pandas, sys; pandas.{}.to_json(sys.argv[2], "
        "orient=\"records\", lines=True)' FILE data.jsonl",
        name, parquet ? "a Parquet" : "an Excel",
        parquet ? "read_parquet(sys.argv[1])" : "read_excel(sys.argv[1], dtype=str, keep_default_na=False)");
  }
  if (!std::ranges::contains(kFormats, format)) {
    throw InputError("{}: a data file's name must end in one of {}, and then perhaps .gz", name,
                     Join(kFormats));
  }
  return format;
}

DataFile DataFile::OnDisk(const Path& path, const std::string& name) {
  constexpr unsigned kReadBytes = 128 << 10;
  FileFormat(name);
  const InputFile readable(path, kDataFileLimitBytes);
  const auto open = [=]() -> Source {
    // zlib reads plain files too.
    const std::shared_ptr<gzFile_s> file(gzopen(path.c_str(), "rbe"), gzclose);
    if (!file) throw InputError("cannot read {}", name);
    return [=] {
      std::string bytes(kReadBytes, '\0');
      bytes.resize(std::max(0, gzread(file.get(), bytes.data(), kReadBytes)));
      int status = Z_OK;
      gzerror(file.get(), &status);
      if (status != Z_OK) throw InputError("{} is cut off or damaged", name);
      if (std::cmp_greater(gztell(file.get()), kDataFileLimitBytes))
        throw InputError("{} unpacks to more than {}. Split it into several files.", name,
                         ByteSize(kDataFileLimitBytes));
      return bytes;
    };
  };
  return {name, open};
}

}  // namespace graft
