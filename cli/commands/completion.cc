// The shell asks the program itself what may come next, so the scripts in completion/ never go out of
// date. Where it offers nothing, they fall back on files' names.

#include <fmt/core.h>
#include <graft_files.h>

#include "cli/command.h"

namespace graft {
namespace {

// The values in an option's type, such as TEXT:{auto,cpu}.
std::vector<std::string> ChoicesOf(const CLI::Option& option) {
  const std::string type = option.get_type_name();
  const size_t open = type.find('{');
  if (open == std::string::npos) return {};
  return CLI::detail::split(type.substr(open + 1, type.find('}') - open - 1), ',');
}

// `line` has the words after the program's name. Its last may be partly typed, or empty.
std::vector<std::string> Completions(const CLI::App& program, const std::string& line) {
  const size_t space = line.rfind(' ');
  const std::string typed = line.substr(space + 1);
  const auto all = [](const CLI::App*) { return true; };
  const CLI::App* command = &program;
  const CLI::Option* previous = nullptr;
  for (const std::string& word : CLI::detail::split(line.substr(0, space + 1), ' ')) {
    for (const CLI::App* inner : command->get_subcommands(all)) {
      if (inner->get_name() == word) command = inner;
    }
    previous = word.starts_with("--") ? command->get_option_no_throw(word) : nullptr;
  }
  std::vector<std::string> offers;
  if (previous != nullptr && previous->get_expected_min() > 0) {
    offers = ChoicesOf(*previous);
  } else if (typed.starts_with('-')) {
    for (const CLI::Option* option : command->get_options()) {
      if (!option->get_lnames().empty() && !option->get_group().empty())
        offers.push_back("--" + option->get_lnames()[0]);
    }
  } else {
    for (const CLI::App* inner : command->get_subcommands(all)) offers.push_back(inner->get_name());
  }
  std::erase_if(offers, [&](const std::string& offer) { return !offer.starts_with(typed); });
  return offers;
}

}  // namespace

Action DefineCompletion(CLI::App& command) {
  const auto shell = std::make_shared<std::string>();
  const auto line = std::make_shared<std::string>();
  command.add_option("SHELL", *shell, "Whose script to print")
      ->required()
      ->check(CLI::IsMember({"bash", "zsh", "fish"}));
  const CLI::Option* after = command.add_option("--after", *line)->group("");
  return [=, &command] {
    if (after->count() == 0) {
      fmt::print("{}", *shell == "bash"  ? kBashCompletion
                       : *shell == "zsh" ? kZshCompletion
                                         : kFishCompletion);
    } else {
      for (const std::string& offer : Completions(*command.get_parent(), *line)) fmt::print("{}\n", offer);
    }
    return 0;
  };
}

}  // namespace graft
