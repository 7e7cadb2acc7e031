#include "datasets/chat/rewrites.h"

#include <algorithm>

#include "datasets/jinja/value.h"

namespace graft {
namespace {

std::string EncloseJson(std::string_view tag, const OrderedJson& json) {
  return fmt::format("<{0}>{1}</{0}>", tag, jinja::Value::FromJson(json).ToJson());
}

}  // namespace

void WriteToolListAsText(Conversation& conversation) {
  if (conversation.tools.is_null()) return;
  std::vector<Turn>& turns = conversation.turns;
  if (turns[0].role() != "system") turns.insert(turns.begin(), {{{"role", "system"}, {"content", ""}}});
  AppendParagraph(turns[0].content(), EncloseJson("tools", std::exchange(conversation.tools, nullptr)));
}

void WriteToolCallsAsText(Conversation& conversation) {
  std::vector<Turn>& turns = conversation.turns;
  for (Turn& turn : std::exchange(turns, {})) {
    for (const OrderedJson& call : turn.message.value("tool_calls", OrderedJson())) {
      const OrderedJson& function = call["function"];
      AppendParagraph(turn.content(), EncloseJson("tool_call", {{"name", function["name"]},
                                                                {"arguments", function["arguments"]}}));
    }
    turn.message.erase("tool_calls");
    if (turn.role() != "tool") {
      turns.push_back(std::move(turn));
      continue;
    }
    if (turns.empty() || turns.back().role() != "user") conversation.Add("user", "");
    AppendParagraph(turns.back().content(), "<tool_response>" + turn.content() + "</tool_response>");
  }
}

void WrapToolDefinitions(Conversation& conversation) {
  for (OrderedJson& tool : conversation.tools) {
    if (!tool.contains("function")) tool = {{"type", "function"}, {"function", tool}};
  }
}

void NumberToolCalls(Conversation& conversation) {
  std::vector<std::pair<OrderedJson, std::string>> open;  // The id as it was given, and as it is written.
  int count = 0;
  const auto fitted = [&](const OrderedJson& id) {
    const std::string text = id.is_string() ? id.get<std::string>() : "";
    const bool fits = text.size() == 9 &&
                      std::ranges::all_of(text, [](unsigned char letter) { return std::isalnum(letter); });
    return fits ? text : fmt::format("call{:05}", ++count);
  };
  for (Turn& turn : conversation.turns) {
    if (turn.message.contains("tool_calls")) {
      open.clear();
      for (OrderedJson& call : turn.message["tool_calls"])
        call["id"] = open.emplace_back(call["id"], fitted(call["id"])).second;
    } else if (turn.message["role"] == "tool") {
      OrderedJson& id = turn.message["tool_call_id"];
      const auto call =
          std::ranges::find_if(open, [&](const auto& ids) { return id.is_null() || ids.first == id; });
      if (call == open.end())
        throw InputError("a tool's turn answers no call of the assistant's turn before it");
      id = call->second;
      open.erase(call);
    }
  }
}

void MoveSystemToUser(Conversation& conversation) {
  std::vector<Turn>& turns = conversation.turns;
  bool follows_system = false;
  for (Turn& turn : std::exchange(turns, {})) {
    const bool is_system = turn.role() == "system";
    if (is_system) turn.message["role"] = "user";
    const bool follows_user = !turns.empty() && turns.back().role() == "user";
    if (turn.role() == "user" && follows_user && (is_system || follows_system)) {
      AppendParagraph(turns.back().content(), turn.content());
    } else {
      turns.push_back(std::move(turn));
    }
    follows_system = is_system;
  }
}

}  // namespace graft
