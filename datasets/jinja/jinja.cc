#include "datasets/jinja/jinja.h"

#include <algorithm>

#include "datasets/jinja/expressions.h"

namespace graft::jinja {
namespace {

enum class Flow { kOn, kBreak, kContinue };
using Statement = std::function<Flow(Scope&)>;

Statement Print(Expression expression) {
  return [printed = std::move(expression)](Scope& scope) {
    const std::string text = printed(scope).Text();
    scope.Spend(text.size());
    scope.output += text;
    if (scope.output.size() > kValueLimitBytes) throw InputError("it writes too much");
    return Flow::kOn;
  };
}

// Runs `body` with the variables of `frame` added, and returns its output.
Value CaptureOutput(Scope& scope, Dict frame, const Statement& body) {
  scope.Spend(1024);
  std::string outer_output = std::exchange(scope.output, {});
  scope.frames.push_back(std::move(frame));
  body(scope);
  scope.frames.pop_back();
  return std::exchange(scope.output, std::move(outer_output));
}

struct MacroDefinition {
  // The body sees its parameters and the template's top-level variables, but not those of its caller.
  Value operator()(Scope& scope, const Arguments& arguments) const {
    constexpr int kMacroDepthLimit = 32;
    if (++scope.macro_depth > kMacroDepthLimit)
      throw InputError("macro calls are nested more than {} deep", kMacroDepthLimit);
    std::vector<Dict> caller_frames(std::make_move_iterator(scope.frames.begin() + 1),
                                    std::make_move_iterator(scope.frames.end()));
    scope.frames.resize(1);
    scope.frames.emplace_back();
    BindParameters(scope, arguments);
    Value output = CaptureOutput(scope, {}, body);
    scope.frames.resize(1);
    std::ranges::move(caller_frames, std::back_inserter(scope.frames));
    --scope.macro_depth;
    return output;
  }

  // A default may refer to an earlier parameter.
  void BindParameters(Scope& scope, const Arguments& arguments) const {
    size_t used_count = 0;
    for (size_t index = 0; index < parameters.size(); ++index) {
      scope.Spend(64 + 8 * arguments.named.size());
      const auto& [name, default_value] = parameters[index];
      const Value* argument =
          index < arguments.positional.size() ? &arguments.positional[index] : Find(arguments.named, name);
      Value value;
      if (argument != nullptr) {
        value = *argument;
        ++used_count;
      } else if (default_value) {
        value = default_value(scope);
      }
      scope.frames.back().emplace_back(name, std::move(value));
    }
    if (used_count < arguments.positional.size() + arguments.named.size())
      throw InputError("it calls a macro with an argument that the macro does not take");
  }

  std::vector<std::pair<std::string, Expression>> parameters;  // The expression is null without a default.
  Statement body;
};

struct ForLoop {
  Flow operator()(Scope& scope) const {
    const Value all = sequence(scope);
    scope.Spend(all.weight());
    List items = all.Items();
    if (filter)
      std::erase_if(items, [&](const Value& item) { return !With(scope, item, {}, filter).IsTrue(); });
    const int64_t count = std::ssize(items);
    for (int64_t i = 0; i < count; ++i) {
      const Dict loop = {{"index0", i},
                         {"index", i + 1},
                         {"first", i == 0},
                         {"last", i == count - 1},
                         {"length", count},
                         {"revindex", count - i},
                         {"revindex0", count - i - 1},
                         {"previtem", i > 0 ? items[i - 1] : Value()},
                         {"nextitem", i + 1 < count ? items[i + 1] : Value()}};
      if (With(scope, items[i], {{"loop", loop}}, body) == Flow::kBreak) break;
    }
    return Flow::kOn;
  }

  // What a turn of the loop sets is gone after it.
  template <typename Result>
  Result With(Scope& scope, const Value& item, Dict frame, const std::function<Result(Scope&)>& run) const {
    scope.Spend(1024);
    if (names.size() > 1 && item.As<List>().size() != names.size())
      throw InputError("a loop's names do not fit its items");
    for (size_t i = 0; i < names.size(); ++i)
      frame.emplace_back(names[i], names.size() > 1 ? item.As<List>()[i] : item);
    scope.frames.push_back(std::move(frame));
    Result result = run(scope);
    scope.frames.pop_back();
    return result;
  }

  std::vector<std::string> names;
  Expression sequence, filter;
  Statement body;
};

class StatementParser {
 public:
  explicit StatementParser(std::string_view source) : tokens_(source) {}

  // Up to the tag that starts with one of `enders`, or to the end if there are none.
  Statement Block(const std::vector<std::string_view>& enders = {}) {
    const TokenStream::Level level(tokens_);
    std::vector<Statement> all;
    const auto ends = [&](std::string_view word) { return tokens_.Sees(word, 1); };
    while (enders.empty() ? tokens_.Peek().kind != Token::Kind::kEnd
                          : !(tokens_.Sees("{%") && std::ranges::any_of(enders, ends))) {
      all.push_back(Next());
    }
    if (!enders.empty()) tokens_.Expect("{%");
    return [statements = std::move(all)](Scope& scope) {
      for (const Statement& statement : statements) {
        scope.Spend(64);
        if (const Flow flow = statement(scope); flow != Flow::kOn) return flow;
      }
      return Flow::kOn;
    };
  }

 private:
  Statement Next() {
    if (tokens_.Peek().kind == Token::Kind::kText)
      return Print([text = Value(tokens_.Take().text)](Scope&) { return text; });
    const bool prints = tokens_.Accept("{{");
    if (!prints) tokens_.Expect("{%");
    Statement statement = prints ? Print(ParseExpression(tokens_)) : Tag();
    tokens_.Expect(prints ? "}}" : "%}");
    return statement;
  }

  // Each reads up to its last %}.
  Statement Tag() {
    if (tokens_.Accept("if")) return If();
    if (tokens_.Accept("for")) return For();
    if (tokens_.Accept("set")) return Assignment();
    if (tokens_.Accept("macro")) return ParseMacro();
    // transformers' mark for assistant text.
    if (tokens_.Accept("generation")) return Print(ParseCapturedBlock("endgeneration"));
    if (loops_ == 0 || (!tokens_.Sees("break") && !tokens_.Sees("continue"))) tokens_.RefuseNext();
    return [flow = tokens_.Take().text == "break" ? Flow::kBreak : Flow::kContinue](Scope&) { return flow; };
  }

  Statement Body(std::string_view ender) {
    tokens_.Expect("%}");
    Statement body = Block({ender});
    tokens_.Expect(ender);
    return body;
  }

  // A body with its own scope, which `break` and `continue` cannot leave.
  Statement ParseScopedBody(std::string_view ender) {
    const int outer_loops = std::exchange(loops_, 0);
    Statement body = Body(ender);
    loops_ = outer_loops;
    return body;
  }

  Expression ParseCapturedBlock(std::string_view ender) {
    return [body = ParseScopedBody(ender)](Scope& scope) { return CaptureOutput(scope, {}, body); };
  }

  Statement ParseMacro() {
    const std::string name = tokens_.ExpectName();
    MacroDefinition definition;
    tokens_.Expect("(");
    while (!tokens_.Accept(")")) {
      const std::string parameter = tokens_.ExpectName();
      definition.parameters.emplace_back(parameter, tokens_.Accept("=") ? ParseExpression(tokens_) : nullptr);
      if (!tokens_.Sees(")")) tokens_.Expect(",");
    }
    definition.body = ParseScopedBody("endmacro");
    return [name, macro = Macro(std::move(definition))](Scope& scope) {
      scope.macros[name] = &macro;
      return Flow::kOn;
    };
  }

  Statement If() {
    const TokenStream::Level level(tokens_);
    Expression test = ParseExpression(tokens_, false);
    tokens_.Expect("%}");
    Statement then = Block({"elif", "else", "endif"});
    const std::string ender = tokens_.ExpectName();
    Statement otherwise = ender == "elif" ? If() : ender == "else" ? Body("endif") : nullptr;
    return [condition = std::move(test), yes = std::move(then), no = std::move(otherwise)](Scope& scope) {
      if (condition(scope).IsTrue()) return yes(scope);
      return no ? no(scope) : Flow::kOn;
    };
  }

  Statement For() {
    ForLoop loop;
    do {
      loop.names.push_back(tokens_.ExpectName());
    } while (tokens_.Accept(","));
    tokens_.Expect("in");
    loop.sequence = ParseExpression(tokens_, false);
    if (tokens_.Accept("if")) loop.filter = ParseExpression(tokens_);
    ++loops_;
    loop.body = Body("endfor");
    --loops_;
    return loop;
  }

  Statement Assignment() {
    const Expression space = tokens_.Sees(".", 1) ? Variable(tokens_.ExpectName()) : nullptr;
    if (space) tokens_.Expect(".");
    const std::string target = tokens_.ExpectName();
    return [space, target,
            expression =
                tokens_.Accept("=") ? ParseExpression(tokens_) : ParseCapturedBlock("endset")](Scope& scope) {
      Value value = expression(scope);
      Dict& fields = space ? *space(scope).As<Value::Namespace>().fields : scope.frames.back();
      scope.Spend(8 * fields.size());
      Set(fields, target, std::move(value));
      return Flow::kOn;
    };
  }

  TokenStream tokens_;
  int loops_ = 0;
};

}  // namespace

Renderer Compile(std::string_view source) {
  if (source.size() > kSourceLimitBytes) throw InputError("it is longer than {} bytes", kSourceLimitBytes);
  return [program = StatementParser(source).Block()](Dict variables) {
    Scope scope{.frames = {std::move(variables)}};
    program(scope);
    return std::move(scope.output);
  };
}

}  // namespace graft::jinja
