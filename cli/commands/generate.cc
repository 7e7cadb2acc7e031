#include "cli/adapter_file.h"
#include "cli/asker.h"
#include "cli/table.h"
#include "common/log.h"
#include "common/text.h"

namespace graft {
namespace {

struct GenerateArguments : QueryArguments {
  bool IsJob(const std::string& adapter) const { return remote() && !IsAdapterFile(adapter, adapter); }

  std::vector<std::string> adapters;
  std::string base;
  v1::Query::Generation generation;
};

// What is known here of an adapter that is on the cluster.
Checkpoint DescribeJob(const GenerateArguments& arguments, const std::string& name) {
  const v1::JobList found = Client(arguments.ReadCluster()).Status(Select({name}));
  const v1::Job& job = found.jobs(0).record().job();
  if (name != job.id() && name != job.spec().name())
    throw InputError("{} is a submission or a sweep. Name one of its jobs.", name);
  return {.job = job};
}

AdapterOnBase OpenFirstAdapter(const GenerateArguments& arguments) {
  const WeightAccess access = arguments.GetWeightAccess();
  if (arguments.adapters.empty()) return {{}, StoredBase(arguments.base, access)};
  if (!arguments.IsJob(arguments.adapters[0]))
    return AdapterOnBase::Open(arguments.adapters[0], arguments.base, access);
  const Checkpoint described = DescribeJob(arguments, arguments.adapters[0]);
  return {described, StoredBase::Matching(described.job.base(), arguments.base, access)};
}

// PEFT does not record whether an adapter was trained in a chat template.
void WarnOfBarePrompt(const std::string& name, const v1::DataSpec& data, const StoredBase& base) {
  if (!IsPeftFolder(name) || data.chat()) return;
  if (!data.has_chat_template_source() &&
      !Json::parse(base.files().texts().tokenizer_config).contains("chat_template"))
    return;
  LogWarning(
      "{} does not record a prompt format. Pass --chat to apply the chat template, or --raw to apply none.",
      name);
}

// A lone prompt's continuation is printed as it grows, and others whole, after their prompts.
void PrintAsTheyCome(const GenerateArguments& arguments, QueryInputs& inputs) {
  const bool several = arguments.adapters.size() > 1;
  const bool lone = arguments.generation.has_prompt() && !several;
  const auto print = [](const std::string& text) {
    fmt::print("{}", Printable(text));
    std::fflush(stdout);
  };
  const bool streams = lone && !arguments.remote();
  if (streams) inputs.on_text = print;
  inputs.on_output = [=, speaker = Json()](const Json& output) mutable {
    if (several && std::exchange(speaker, output["adapter"]) != output["adapter"])
      print("== " + speaker.get<std::string>() + "\n");
    if (!output.contains("full_text") || lone) {
      print(streams && output.contains("full_text") ? "\n" : output["text"].get<std::string>() + "\n");
    } else {
      print(output["full_text"].get<std::string>() + "\n\n");
    }
  };
}

int GenerateText(const GenerateArguments& arguments) {
  if (arguments.adapters.empty() && arguments.base.empty()) throw InputError("give --adapter or --base");
  v1::Query query;
  *query.mutable_generation() = arguments.generation;
  query.mutable_adapters()->Assign(arguments.adapters.begin(), arguments.adapters.end());
  ResolveQuery(query);
  AdapterOnBase first = OpenFirstAdapter(arguments);
  const std::string trained_with =
      arguments.adapters.empty() ? "nf4" : first.checkpoint.job.base().quantization();
  QueryInputs inputs{.base = first.base, .find = [](const std::string& name) { return Path(name); }};
  for (const std::string& name : arguments.adapters) {
    inputs.adapters.push_back(inputs.adapters.empty() ? std::exchange(first.checkpoint, {})
                              : arguments.IsJob(name) ? DescribeJob(arguments, name)
                                                      : ReadAdapterFor(name, first.base));
    if (arguments.quantization.empty() && inputs.adapters.back().job.base().quantization() != trained_with)
      throw InputError("{} was trained with another quantization than {}. Choose one with --quantization.",
                       name, arguments.adapters[0]);
    if (!arguments.generation.raw() && !arguments.generation.chat())
      WarnOfBarePrompt(name, inputs.adapters.back().job.spec().data(), first.base);
  }
  if (!arguments.json) PrintAsTheyCome(arguments, inputs);
  const Json answer =
      Asker(arguments, first.base, trained_with).Ask(query, std::move(inputs), [&](const std::string& name) {
        return arguments.IsJob(name);
      });
  if (arguments.json) fmt::print("{}\n", Dump(answer, 2));
  return 0;
}

void AddDecodingOptions(CLI::App& command, v1::Query::Generation& generation) {
  using Generation = v1::Query::Generation;
  const auto add = [&](const char* name, auto set, const char* description) {
    return AddField(command, name, generation, set, description)->group("Decoding");
  };
  add("--max-new-tokens", &Generation::set_max_new_tokens, "The most tokens to write for one input (128)");
  auto* samples = add("--temperature", &Generation::set_temperature,
                      "Above 0, sample instead of taking the likeliest token");
  add("--top-k", &Generation::set_top_k, "Sample from so many of the likeliest tokens")->needs(samples);
  add("--top-p", &Generation::set_top_p, "Sample from the likeliest tokens that make up this share")
      ->needs(samples);
  add("--seed", &Generation::set_seed, "For sampling (0)")->needs(samples);
  auto* beams = add("--beams", &Generation::set_beams, "Search with so many beams")->excludes(samples);
  add("--length-penalty", &Generation::set_length_penalty,
      "A beam's log-probability is divided by its length to this power (1)")
      ->needs(beams);
  add("--no-repeat-ngram", &Generation::set_no_repeat_ngram, "Write no run of so many tokens twice");
}

}  // namespace

Action DefineGenerate(CLI::App& command) {
  const auto arguments = std::make_shared<GenerateArguments>();
  v1::Query::Generation& generation = arguments->generation;
  auto* adapter = command.add_option(
      "--adapter", arguments->adapters,
      "An adapter.h5, a PEFT folder, or a job on the cluster. Each of several answers every input");
  command.add_option("--base", arguments->base,
                     "A hub id or a folder. With --adapter, where its base is now");
  command.add_option_function<std::string>(
      "--prompt",
      [&generation](const std::string& text) { generation.set_prompt(DecodeText(text, "--prompt")); },
      "One input, which goes into the adapter's prompt template");
  command.add_option("--input", *generation.mutable_input(),
                     "A file of records, or a .txt file with one input a line");
  AddField(command, "--section", generation, &v1::Query::Generation::set_section,
           "For an adapter trained on a mixture, whose prompt to use, from 1")
      ->needs(adapter);
  command
      .add_option("--retrieve-from", *generation.mutable_retrieve_from(),
                  "For an adapter that retrieves, the file to search")
      ->needs(adapter);
  command.add_flag_callback(
      "--raw", [&generation] { generation.set_raw(true); }, "Use the input as it is, with no template");
  command.add_flag_callback(
      "--chat", [&generation] { generation.set_chat(true); },
      "Put the input in the chat template as a user's message, with no prompt template");
  command
      .add_flag_callback(
          "--without-adapter", [&generation] { generation.set_without_adapter(true); },
          "Format the input for the adapter, but ask the bare base")
      ->needs(adapter);
  AddDecodingOptions(command, generation);
  arguments->AddTo(command);
  return [=] { return GenerateText(*arguments); };
}

}  // namespace graft
