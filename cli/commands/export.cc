#include "engine/exchange/export.h"

#include "cli/adapter_file.h"
#include "cli/command.h"
#include "common/json.h"
#include "engine/exchange/inference_files.h"
#include "engine/exchange/merge.h"
#include "kernels/cpu/cpu_device.h"

namespace graft {
namespace {

struct ExportArguments {
  std::string adapter, base;
  std::string format = "peft";
  std::string dtype = "float32";
  Path out;
  bool overwrite = false;
  bool json = false;
};

void WriteExport(const ExportArguments& arguments, const Path& out, const Path& folder) {
  const auto write_for_library = [&](const Checkpoint& checkpoint) {
    const auto library = arguments.format == "peft" ? Foreign::Library::kPeft : Foreign::Library::kAdapters;
    At(arguments.adapter, [&] {
      arguments.format == "gguf" ? ExportToGguf(checkpoint, folder) : ExportTo(library, checkpoint, folder);
    });
  };
  if (arguments.format != "merged" && arguments.base.empty() && !IsPeftFolder(arguments.adapter)) {
    write_for_library(ReadAdapterCheckpoint(arguments.adapter));  // It needs no base.
    return;
  }
  AdapterOnBase source = AdapterOnBase::Open(
      arguments.adapter, arguments.base,
      arguments.format == "merged" ? WeightAccess::kDownload : WeightAccess::kOnlyIfCached);
  // A PEFT folder, or a checkpoint of version 0.1.0, has no inference settings.
  if (!source.checkpoint.job.has_inference()) {
    Tokenizer tokenizer = TokenizerOf(source.base);
    AddInferenceSettings(source.checkpoint.job, source.base.spec(), tokenizer);
  }
  if (arguments.format != "merged") {
    write_for_library(source.checkpoint);
    return;
  }
  if (out == source.base.files().Find("config.json").value_or("").parent_path())
    throw InputError("--out is its base's own folder");
  CpuDevice device(CpuDevice::AvailableThreads(), Type::kFloat32);
  At(arguments.adapter,
     [&] { ExportMerged(source.checkpoint, source.base, device, arguments.dtype == "bfloat16", folder); });
}

int Export(const ExportArguments& arguments) {
  Path out = weakly_canonical(absolute(arguments.out));
  if (!out.has_filename()) out = out.parent_path();  // A path that does not exist keeps its trailing slash.
  if (exists(out) && (!is_directory(out) || (!is_empty(out) && !arguments.overwrite))) {
    throw InputError("{} is not an empty folder. Use another --out, or pass --overwrite.",
                     arguments.out.string());
  }
  const TemporaryPath fresh(out.parent_path());
  WriteExport(arguments, out, fresh.path());
  create_directories(out);
  remove(out / kChatTemplateFile);  // An earlier export's template must not pass for this one's.
  for (const auto& file : std::filesystem::recursive_directory_iterator(fresh.path())) {
    const Path place = out / file.path().lexically_relative(fresh.path());
    file.is_directory() ? void(create_directories(place)) : rename(file.path(), place);
  }
  fmt::print("{}\n",
             arguments.json ? Dump({{"format", arguments.format}, {"folder", out}}, 2) : out.string());
  return 0;
}

}  // namespace

Action DefineExport(CLI::App& command) {
  const auto arguments = std::make_shared<ExportArguments>();
  command.add_option("ADAPTER", arguments->adapter, "An adapter.h5, or a PEFT folder")->required();
  command
      .add_option("--format", arguments->format,
                  "An adapter for PEFT, the adapters library or llama.cpp, or a whole model for transformers")
      ->check(CLI::IsMember({"peft", "adapters", "gguf", "merged"}))
      ->capture_default_str();
  command.add_option("--out", arguments->out, "A new or empty folder")->required();
  command.add_option("--dtype", arguments->dtype, "Of a merged model")
      ->check(CLI::IsMember({"float32", "bfloat16"}))
      ->capture_default_str();
  command.add_option("--base", arguments->base, "Where the adapter's base is now, if it has moved");
  command.add_flag("--overwrite", arguments->overwrite, "Replace files of the same names in --out");
  AddJsonFlag(command, arguments->json);
  return [=] { return Export(*arguments); };
}

}  // namespace graft
