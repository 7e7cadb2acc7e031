#include "checkpoints/hdf5_file.h"

#include <hdf5.h>

#include <cerrno>
#include <system_error>

#include "common/error.h"
#include "common/sha256.h"
#include "common/text.h"

namespace graft {
namespace {

constexpr const char* kHashAttribute = "sha256";
constexpr size_t kHashLength = 64;

std::mutex& LibraryMutex() {
  static std::mutex mutex;
  return mutex;
}

template <typename T>
hid_t NumberType() {
  if (std::is_same_v<T, uint8_t>) return H5T_NATIVE_UINT8;
  return std::is_same_v<T, float> ? H5T_NATIVE_FLOAT : H5T_NATIVE_DOUBLE;
}

}  // namespace

class Hdf5File::Handle {
 public:
  explicit Handle(hid_t id) : id_(id) {}
  Handle(Handle&& other) noexcept : id_(std::exchange(other.id_, -1)) {}
  ~Handle() {
    if (id_ >= 0) H5Idec_ref(id_);
  }

  hid_t operator*() const { return id_; }

 private:
  hid_t id_;
};

template <typename Result>
Result Hdf5File::Check(Result result) const {
  if (result >= 0) return result;
  if (mode_ == Mode::kCreate)
    throw Error("cannot write {}: {}", path_.string(), std::generic_category().message(errno));
  throw InputError("{} is cut off, damaged or not a graft checkpoint. Collect or copy it again.",
                   path_.string());
}

Hdf5File::Handle Hdf5File::Own(hid_t id) const { return Handle(Check(id)); }

// With no time stamps, the same content gives the same file, and so the same hash.
Hdf5File::Handle Hdf5File::Timeless(hid_t kind) const {
  Handle creation = Own(H5Pcreate(kind));
  Check(H5Pset_obj_track_times(*creation, false));
  return creation;
}

Hdf5File::Hdf5File(const Path& path, Mode mode) : lock_(LibraryMutex()), path_(path), mode_(mode) {
  H5dont_atexit();  // Its clean-up crashes on a file that could not be closed.
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  const Handle access = Own(H5Pcreate(H5P_FILE_ACCESS));
  H5Pset_file_locking(*access, false, true);  // A file has one writer, and is renamed before anyone reads it.
  if (mode == Mode::kRead) {
    file_bytes_ = InputFile(path).size();
    file_ = Check(H5Fopen(path.c_str(), H5F_ACC_RDONLY, *access));
  } else {
    Check(H5Pset_libver_bounds(*access, H5F_LIBVER_V18, H5F_LIBVER_V18));  // Its metadata has checksums.
    Check(H5Pset_sieve_buf_size(*access, 0));  // A failed write must show at once, not when a dataset closes.
    file_ = Check(H5Fcreate(path.c_str(), H5F_ACC_EXCL, *Timeless(H5P_FILE_CREATE), *access));
  }
}

Hdf5File::~Hdf5File() {
  if (file_ < 0) return;
  // HDF5 keeps a file open if closing fails. Emptying it gives a full disk its space back.
  std::error_code ignored;
  if (H5Fclose(file_) < 0 && mode_ == Mode::kCreate) std::filesystem::resize_file(path_, 0, ignored);
}

void Hdf5File::Close() {
  Check(H5Fflush(file_, H5F_SCOPE_LOCAL));
  Check(H5Fclose(std::exchange(file_, -1)));
}

Hdf5File::Handle Hdf5File::TextType(size_t bytes) const {
  Handle type = Own(H5Tcopy(H5T_C_S1));
  Check(H5Tset_size(*type, bytes));
  Check(H5Tset_strpad(*type, H5T_STR_NULLPAD));
  Check(H5Tset_cset(*type, H5T_CSET_UTF8));
  return type;
}

void Hdf5File::WriteAttribute(hid_t object, const char* name, hid_t type, const void* value) {
  const Handle attribute =
      Own(H5Acreate2(object, name, type, *Own(H5Screate(H5S_SCALAR)), H5P_DEFAULT, H5P_DEFAULT));
  Check(H5Awrite(*attribute, type, value));
}

void Hdf5File::WriteInteger(const char* attribute, int value) {
  WriteAttribute(file_, attribute, H5T_NATIVE_INT, &value);
}

int Hdf5File::ReadInteger(const char* attribute) const {
  if (Check(H5Aexists(file_, attribute)) == 0) return 0;
  const Handle opened = Own(H5Aopen(file_, attribute, H5P_DEFAULT));
  int value = 0;
  Check(H5Sget_simple_extent_npoints(*Own(H5Aget_space(*opened))) == 1
            ? H5Aread(*opened, H5T_NATIVE_INT, &value)
            : -1);
  return value;
}

void Hdf5File::WriteDataset(const std::string& name, hid_t type, const Shape& shape, std::string_view bytes,
                            bool compressed) {
  const std::vector<hsize_t> dimensions(std::from_range, shape);
  const Handle space = Own(H5Screate_simple(static_cast<int>(dimensions.size()), dimensions.data(), nullptr));
  for (size_t slash = name.find('/'); slash != std::string::npos; slash = name.find('/', slash + 1)) {
    const std::string group = name.substr(0, slash);
    if (Check(H5Lexists(file_, group.c_str(), H5P_DEFAULT)) > 0) continue;
    Own(H5Gcreate2(file_, group.c_str(), H5P_DEFAULT, *Timeless(H5P_GROUP_CREATE), H5P_DEFAULT));
  }
  const Handle creation = Timeless(H5P_DATASET_CREATE);
  if (compressed) {
    Check(H5Pset_chunk(*creation, static_cast<int>(dimensions.size()), dimensions.data()));
    Check(H5Pset_deflate(*creation, 1));
  }
  const Handle access = Own(H5Pcreate(H5P_DATASET_ACCESS));
  Check(H5Pset_chunk_cache(*access, 0, 0, 1));  // A failed write must show at once.
  const Handle dataset = Own(H5Dcreate2(file_, name.c_str(), type, *space, H5P_DEFAULT, *creation, *access));
  if (!bytes.empty()) Check(H5Dwrite(*dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, bytes.data()));
  WriteAttribute(*dataset, kHashAttribute, *TextType(kHashLength), HashBytes(bytes).data());
}

Hdf5File::Handle Hdf5File::OpenDataset(const std::string& name, Shape& shape) const {
  // HDF5 can keep a dataset in any other file, and an uploaded checkpoint must not make a server read one.
  const Handle access = Own(H5Pcreate(H5P_DATASET_ACCESS));
  const auto refuse = [](const char*, const char*, const char*, const char*, unsigned*, hid_t, void*) {
    return -1;
  };
  Check(H5Pset_elink_cb(*access, refuse, nullptr));
  Handle dataset = Own(H5Dopen2(file_, name.c_str(), *access));
  const Handle creation = Own(H5Dget_create_plist(*dataset));
  Check(H5Pget_layout(*creation) != H5D_VIRTUAL && H5Pget_external_count(*creation) == 0 ? 0 : -1);

  const Handle space = Own(H5Dget_space(*dataset));
  std::vector<hsize_t> dimensions(Check(H5Sget_simple_extent_ndims(*space)));
  Check(H5Sget_simple_extent_dims(*space, dimensions.data(), nullptr));
  auto bytes = static_cast<double>(H5Tget_size(*Own(H5Dget_type(*dataset))));
  for (const hsize_t dimension : dimensions) bytes *= static_cast<double>(dimension);
  constexpr double kBestCompression = 1032;  // Deflate's.
  Check(bytes <= static_cast<double>(file_bytes_) * (H5Pget_nfilters(*creation) > 0 ? kBestCompression : 1)
            ? 0
            : -1);
  shape.assign_range(dimensions);
  return dataset;
}

void Hdf5File::ReadVerified(const Handle& dataset, const std::string& name, hid_t type,
                            std::span<std::byte> bytes) const {
  if (!bytes.empty()) Check(H5Dread(*dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, bytes.data()));
  const Handle attribute = Own(H5Aopen(*dataset, kHashAttribute, H5P_DEFAULT));
  std::string hash(kHashLength, '\0');
  Check(H5Sget_simple_extent_npoints(*Own(H5Aget_space(*attribute))) == 1 ? 0 : -1);
  Check(H5Aread(*attribute, *TextType(kHashLength), hash.data()));
  if (hash != HashBytes(AsBytes(bytes))) {
    throw InputError("{} is damaged: /{} does not match its checksum. Collect or copy it again.",
                     path_.string(), name);
  }
}

void Hdf5File::WriteText(const std::string& dataset, const std::string& text) {
  WriteDataset(dataset, *TextType(text.size()), {}, text);
}

std::string Hdf5File::ReadText(const std::string& dataset) const {
  Shape shape;
  const Handle opened = OpenDataset(dataset, shape);
  Check(shape.empty() ? 0 : -1);
  std::string text(H5Tget_size(*Own(H5Dget_type(*opened))), '\0');
  ReadVerified(opened, dataset, *TextType(text.size()), std::as_writable_bytes(std::span(text)));
  return text;
}

template <typename T>
void Hdf5File::Write(const std::string& dataset, const Shape& shape, std::span<const T> values) {
  WriteDataset(dataset, NumberType<T>(), shape, AsBytes(values), sizeof(T) == 1);
}

template <typename T>
Shape Hdf5File::Read(const std::string& dataset, std::vector<T>& values) const {
  Shape shape;
  const Handle opened = OpenDataset(dataset, shape);
  const size_t first = values.size();
  values.resize(first + Check(H5Sget_simple_extent_npoints(*Own(H5Dget_space(*opened)))));
  ReadVerified(opened, dataset, NumberType<T>(), std::as_writable_bytes(std::span(values).subspan(first)));
  return shape;
}

template void Hdf5File::Write(const std::string&, const Shape&, std::span<const uint8_t>);
template Shape Hdf5File::Read(const std::string&, std::vector<uint8_t>&) const;
template void Hdf5File::Write(const std::string&, const Shape&, std::span<const float>);
template void Hdf5File::Write(const std::string&, const Shape&, std::span<const double>);
template Shape Hdf5File::Read(const std::string&, std::vector<float>&) const;
template Shape Hdf5File::Read(const std::string&, std::vector<double>&) const;

}  // namespace graft
