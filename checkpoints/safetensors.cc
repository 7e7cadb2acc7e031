#include "checkpoints/safetensors.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <ranges>

#include "common/bfloat16.h"
#include "common/json.h"
#include "common/text.h"

namespace graft {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

constexpr uint64_t kHeaderLimitBytes = 100'000'000;  // The format's own.

// 0 for the types that hold no weights that we could use.
size_t FloatBytes(std::string_view dtype) {
  if (dtype == "F32") return 4;
  return dtype == "BF16" || dtype == "F16" ? 2 : 0;
}

float FromFloat16(uint16_t bits) {
  // Moving the exponent into a float's and rebiasing it by multiplication also handles subnormals.
  const float magnitude =
      (bits & 0x7c00U) == 0x7c00U ? NAN : std::bit_cast<float>((bits & 0x7fffU) << 13) * 0x1p112F;
  return (bits & 0x8000U) != 0 ? -magnitude : magnitude;
}

// A double, so that a hostile shape cannot overflow.
double Elements(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies());
}

}  // namespace

void Safetensors::Add(const Path& path) {
  const auto file = std::make_shared<const InputFile>(path);
  const auto cut_off = [&] {
    return InputError("{} is cut off at {} bytes. Download or copy it again.", path.string(), file->size());
  };
  uint64_t header_bytes = 0;
  if (file->size() < sizeof header_bytes) throw cut_off();
  file->Read(0, sizeof header_bytes, &header_bytes);
  if (header_bytes > kHeaderLimitBytes) {
    throw InputError("{} is not a safetensors file. If it is a Git LFS pointer, run git lfs pull.",
                     path.string());
  }
  const size_t data_start = sizeof header_bytes + header_bytes;
  if (data_start > file->size()) throw cut_off();

  const Json header = ParseJson(file->Read(sizeof header_bytes, header_bytes), path.string());
  uint64_t data_bytes = 0;
  ReadingJson(path.string(), [&] {
    for (const auto& [name, tensor] : header.get_ref<const Json::object_t&>()) {
      if (name == "__metadata__") continue;
      for (const char* key : {"shape", "data_offsets"}) {
        if (!std::ranges::all_of(tensor.at(key), &Json::is_number_unsigned))
          throw InputError("the {} of tensor {} must be whole numbers that are not negative", key, name);
      }
      const auto [begin, end] = tensor.at("data_offsets").get<std::pair<uint64_t, uint64_t>>();
      const Entry entry{file, tensor.at("dtype"), tensor.at("shape").get<Shape>(), data_start + begin,
                        end - begin};
      const auto width = static_cast<double>(FloatBytes(entry.dtype));
      if (end < begin || (width > 0 && Elements(entry.shape) * width != static_cast<double>(end - begin))) {
        throw InputError("the size of tensor {} does not fit its shape", name);
      }
      data_bytes = std::max(data_bytes, end);
      entries_.insert_or_assign(name, entry);
    }
  });
  if (data_bytes > file->size() - data_start) throw cut_off();
}

const Shape* Safetensors::FindShape(const std::string& name) const {
  const auto found = entries_.find(name);
  return found == entries_.end() ? nullptr : &found->second.shape;
}

std::string Safetensors::ReadBytes(const std::string& name) const {
  const Entry& entry = entries_.at(name);
  return entry.file->Read(entry.offset, entry.bytes);
}

std::vector<std::string> Safetensors::names() const {
  const auto keys = std::views::keys(entries_);
  return {std::from_range, keys};
}

void Safetensors::Read(const std::string& name, int64_t first, std::span<float> values) const {
  const Entry& entry = entries_.at(name);
  const size_t width = FloatBytes(entry.dtype);
  if (width == 0) {
    throw InputError("{}: tensor {} has type {}, not F32, F16 or BF16", entry.file->path().string(), name,
                     entry.dtype);
  }
  const auto read = [&](void* to) {
    entry.file->Read(entry.offset + first * width, values.size() * width, to);
  };
  if (entry.dtype == "F32") {
    read(values.data());
  } else {
    std::vector<BFloat16> halves(values.size());
    read(halves.data());
    if (entry.dtype == "F16") {
      std::ranges::transform(halves, values.begin(), [](BFloat16 half) { return FromFloat16(half.bits); });
    } else {
      std::ranges::transform(halves, values.begin(), [](BFloat16 half) { return static_cast<float>(half); });
    }
  }
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
    throw InputError("{}: tensor {} holds a NaN or an infinity", entry.file->path().string(), name);
  }
}

void WriteSafetensors(const Path& path, std::span<const TensorToWrite> tensors, bool as_bfloat16) {
  Json header = {{"__metadata__", {{"format", "pt"}}}};
  size_t offset = 0;
  for (const TensorToWrite& tensor : tensors) {
    const size_t end = offset + static_cast<size_t>(Elements(tensor.shape)) * (as_bfloat16 ? 2 : 4);
    header[tensor.name] = {
        {"dtype", as_bfloat16 ? "BF16" : "F32"}, {"shape", tensor.shape}, {"data_offsets", {offset, end}}};
    offset = end;
  }
  std::string text = Dump(header);
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const uint64_t header_bytes = text.size();

  AtomicFile file(path.parent_path());
  file.Append(AsBytes(std::span(&header_bytes, 1)));
  file.Append(text);
  for (const TensorToWrite& tensor : tensors) {
    const std::vector<float> values = tensor.values();
    if (as_bfloat16) {
      const std::vector<BFloat16> halves(values.begin(), values.end());
      file.Append(AsBytes(std::span(halves)));
    } else {
      file.Append(AsBytes(std::span(values)));
    }
  }
  file.CommitAs(path);
}

}  // namespace graft
