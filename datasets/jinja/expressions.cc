#include "datasets/jinja/expressions.h"

#include <algorithm>

#include "datasets/jinja/filters.h"

namespace graft::jinja {
namespace {

// One operator, filter or lookup, applied to what has been computed so far. A run of them is a list and not a
// tree, so that its length does not count as depth.
using Step = std::function<Value(Scope&, const Value&)>;
using ArgumentList = std::function<Arguments(Scope&)>;

constexpr std::string_view kUnpack = "**";

Expression Constant(const Value& value) {
  return [value](Scope&) { return value; };
}

Expression Chain(Expression first, std::vector<Step> steps) {
  if (steps.empty()) return first;
  return [start = std::move(first), rest = std::move(steps)](Scope& scope) {
    Value value = start(scope);
    for (const Step& step : rest) {
      scope.Spend(64);
      value = step(scope, value);
    }
    return value;
  };
}

// For a step whose work is at most a small multiple of what it takes and gives.
Value Charged(Scope& scope, const Value& subject, Value result) {
  scope.Spend(subject.weight() + result.weight());
  return result;
}

Value ApplyChargedOperator(Scope& scope, const std::string& symbol, const Value& left, const Value& right) {
  scope.Spend(64 + left.weight());
  return Charged(scope, right, ApplyOperator(symbol, left, right));
}

// From the loosest binding to the tightest, as in Jinja.
class ExpressionParser {
 public:
  explicit ExpressionParser(TokenStream& tokens) : tokens_(tokens) {}

  Expression Conditional() {
    const TokenStream::Level level(tokens_);
    Expression value = Logical("or");
    if (!tokens_.Accept("if")) return value;
    Expression test = Logical("or");
    return [yes = std::move(value), condition = std::move(test),
            no = tokens_.Accept("else") ? Conditional() : Constant({})](Scope& scope) {
      return condition(scope).IsTrue() ? yes(scope) : no(scope);
    };
  }

  Expression Logical(std::string_view word) {
    const bool is_or = word == "or";
    const auto operand = [&] { return is_or ? Logical("and") : Negation(); };
    Expression first = operand();
    std::vector<Step> steps;
    while (tokens_.Accept(word)) {
      steps.emplace_back([is_or, right = operand()](Scope& scope, const Value& left) {
        return left.IsTrue() == is_or ? left : right(scope);
      });
    }
    return Chain(std::move(first), std::move(steps));
  }

 private:
  Expression Negation() {
    if (!tokens_.Accept("not")) return ParseComparison();
    const TokenStream::Level level(tokens_);
    return [operand = Negation()](Scope& scope) { return !operand(scope).IsTrue(); };
  }

  // As in Python, a < b < c means a < b and b < c.
  Expression ParseComparison() {
    Expression first = Binary(0);
    std::vector<std::pair<std::string, Expression>> all;
    while (SeesAny({"==", "!=", "<", "<=", ">", ">=", "in", "not"})) {
      std::string symbol = tokens_.Take().text;
      if (symbol == "not") {
        tokens_.Expect("in");
        symbol = "not in";
      }
      all.emplace_back(symbol, Binary(0));
    }
    if (all.empty()) return first;
    return [start = std::move(first), comparisons = std::move(all)](Scope& scope) -> Value {
      Value left = start(scope);
      for (const auto& [symbol, operand] : comparisons) {
        const Value right = operand(scope);
        if (!ApplyChargedOperator(scope, symbol, left, right).IsTrue()) return false;
        left = right;
      }
      return true;
    };
  }

  Expression Binary(size_t level) {
    static const std::vector<std::vector<std::string_view>> kLevels = {
        {"+", "-"}, {"~"}, {"*", "/", "//", "%"}};
    if (level == kLevels.size()) return Filtered();
    Expression first = Binary(level + 1);
    std::vector<Step> steps;
    while (SeesAny(kLevels[level])) {
      const std::string symbol = tokens_.Take().text;
      steps.emplace_back([symbol, operand = Binary(level + 1)](Scope& scope, const Value& left) {
        return ApplyChargedOperator(scope, symbol, left, operand(scope));
      });
    }
    return Chain(std::move(first), std::move(steps));
  }

  bool SeesAny(const std::vector<std::string_view>& texts) const {
    return std::ranges::any_of(texts, [&](std::string_view text) { return tokens_.Sees(text); });
  }

  Expression Filtered() {
    const bool negative = tokens_.Accept("-");
    Expression first = Primary();
    std::vector<Step> steps;
    AddLookups(steps);
    if (negative)
      steps.emplace_back([](Scope&, const Value& value) { return ApplyOperator("-", int64_t{0}, value); });
    while (tokens_.Sees("|") || tokens_.Sees("is")) {
      const bool filters = tokens_.Take().text == "|";
      const bool negated = !filters && tokens_.Accept("not");
      const std::string name = tokens_.ExpectName();
      steps.emplace_back([=, arguments = filters ? ParseArguments() : ParseTestArguments()](
                             Scope& scope, const Value& value) {
        if (filters) return Charged(scope, value, ApplyFilter(name, value, arguments(scope)));
        return Value(ApplyTest(name, value, arguments(scope)) != negated);
      });
    }
    return Chain(std::move(first), std::move(steps));
  }

  void AddLookups(std::vector<Step>& steps) {
    while (tokens_.Sees("[") || tokens_.Sees(".")) {
      if (tokens_.Take().text == "[") {
        steps.push_back(Subscript());
      } else if (tokens_.Peek().kind == Token::Kind::kInteger) {
        steps.emplace_back(
            [index = Primary()](Scope& scope, const Value& value) { return value.At(index(scope)); });
      } else if (const std::string name = tokens_.ExpectName(); tokens_.Sees("(")) {
        steps.emplace_back([name, arguments = ParseArguments()](Scope& scope, const Value& value) {
          return Charged(scope, value, CallMethod(name, value, arguments(scope)));
        });
      } else {
        steps.emplace_back([key = Value(name)](Scope&, const Value& value) {
          // In Jinja these would be the mapping's methods, whatever keys it has.
          if (value.If<Dict>() != nullptr && (key == "items" || key == "keys" || key == "values"))
            throw InputError(".{} without a call is not supported", key.Text());
          return value.At(key);
        });
      }
    }
  }

  Step Subscript() {
    std::vector<Expression> bounds;
    do {
      bounds.push_back(tokens_.Sees(":") || tokens_.Sees("]") ? Constant({}) : Conditional());
    } while (bounds.size() < 3 && tokens_.Accept(":"));
    tokens_.Expect("]");
    return [parts = std::move(bounds)](Scope& scope, const Value& value) {
      if (value.If<std::string>() != nullptr) scope.Spend(value.weight() * sizeof(Value));
      if (parts.size() == 1) return value.At(parts[0](scope));
      return Charged(
          scope, value,
          Slice(value, parts[0](scope), parts[1](scope), parts.size() > 2 ? parts[2](scope) : Value()));
    };
  }

  // Calls `item` for each of a list that is separated by commas and ends with `closer`.
  void ForEachItem(std::string_view closer, const std::function<void()>& item) {
    while (!tokens_.Accept(closer)) {
      item();
      if (!tokens_.Sees(closer)) tokens_.Expect(",");
    }
  }

  // None, unless a parenthesis follows.
  ArgumentList ParseArguments() {
    std::vector<std::pair<std::string, Expression>> all;
    if (tokens_.Accept("(")) {
      ForEachItem(")", [&] {
        std::string name;
        if (tokens_.Accept(kUnpack)) {
          name = kUnpack;
        } else if (tokens_.Sees("=", 1)) {
          name = tokens_.ExpectName();
          tokens_.Expect("=");
        }
        all.emplace_back(name, Conditional());
      });
    }
    return [items = std::move(all)](Scope& scope) {
      Arguments arguments;
      for (const auto& [name, expression] : items) {
        const Value value = Charged(scope, {}, expression(scope));
        if (name.empty()) {
          arguments.positional.push_back(value);
          continue;
        }
        for (const auto& [key, field] : name == kUnpack ? value.As<Dict>() : Dict{{name, value}}) {
          scope.Spend(8 * arguments.named.size());
          Set(arguments.named, key, field);
        }
      }
      return arguments;
    };
  }

  // A test may take one argument without parentheses, as in `x is sameas false`.
  ArgumentList ParseTestArguments() {
    const Token::Kind kind = tokens_.Peek().kind;
    const bool has_argument =
        (kind != Token::Kind::kSymbol && kind != Token::Kind::kEnd) || tokens_.Sees("[");
    if (!has_argument || SeesAny({"and", "or", "else", "if", "is"})) return ParseArguments();
    Expression first = Primary();
    std::vector<Step> steps;
    AddLookups(steps);
    return [argument = Chain(std::move(first), std::move(steps))](Scope& scope) {
      return Arguments{{Charged(scope, {}, argument(scope))}};
    };
  }

  // After the opening parenthesis. A tuple is represented as a list.
  Expression ParseGroupOrTuple() {
    std::vector<Expression> all;
    bool has_comma = false;
    ForEachItem(")", [&] {
      all.push_back(Conditional());
      has_comma |= tokens_.Sees(",");
    });
    if (all.size() == 1 && !has_comma) return std::move(all[0]);
    return [items = std::move(all)](Scope& scope) {
      List tuple;
      for (const Expression& item : items) tuple.push_back(Charged(scope, {}, item(scope)));
      return Value(tuple);
    };
  }

  Expression Collection(bool keyed) {
    std::vector<std::pair<Expression, Expression>> all;
    ForEachItem(keyed ? "}" : "]", [&] {
      Expression key = keyed ? Conditional() : nullptr;
      if (keyed) tokens_.Expect(":");
      all.emplace_back(std::move(key), Conditional());
    });
    return [keyed, items = std::move(all)](Scope& scope) {
      List list;
      Dict fields;
      for (const auto& [key, item] : items) {
        scope.Spend(64 + 8 * fields.size());
        keyed ? Set(fields, Charged(scope, {}, key(scope)).As<std::string>(), item(scope))
              : list.push_back(item(scope));
      }
      return keyed ? Value(fields) : Value(list);
    };
  }

  Expression Primary() {
    if (tokens_.Peek().kind == Token::Kind::kInteger)
      return Constant(int64_t{std::stoi(tokens_.Take().text)});
    if (tokens_.Peek().kind == Token::Kind::kFloat)
      return Constant(std::strtod(tokens_.Take().text.c_str(), nullptr));
    if (tokens_.Peek().kind == Token::Kind::kString) {
      std::string text;
      while (tokens_.Peek().kind == Token::Kind::kString) text += tokens_.Take().text;
      return Constant(text);
    }
    if (tokens_.Sees("[") || tokens_.Sees("{")) return Collection(tokens_.Take().text == "{");
    if (tokens_.Accept("(")) return ParseGroupOrTuple();
    return Named(tokens_.ExpectName());
  }

  Expression Named(const std::string& name) {
    if (name == "true" || name == "True" || name == "false" || name == "False")
      return Constant(name.size() == 4);
    if (name == "none" || name == "None") return Constant(Value::None());
    if (tokens_.Sees("(")) {
      return [name, arguments = ParseArguments()](Scope& scope) -> Value {
        const Arguments given = arguments(scope);
        if (const auto macro = scope.macros.find(name); macro != scope.macros.end())
          return Charged(scope, {}, (*macro->second)(scope, given));
        if (name == "dict")
          scope.Spend(given.named.size() * (given.positional.empty() ? 0 : given.positional[0].weight()));
        if (name != "namespace" || !given.positional.empty())
          return Charged(scope, {}, CallFunction(name, given));
        scope.Spend(1024);
        return Value::Namespace{&scope.namespaces.emplace_back(given.named)};
      };
    }
    // The one function whose presence templates test.
    return name == "strftime_now" ? Constant(true) : Variable(name);
  }

  TokenStream& tokens_;
};

}  // namespace

void Scope::Spend(size_t work) {
  constexpr size_t kWorkLimit = size_t{1} << 28;
  spent += work;
  if (spent > kWorkLimit) throw WorkLimitError("it takes too long");
}

Expression Variable(const std::string& name) {
  return [name](Scope& scope) {
    for (auto frame = scope.frames.rbegin(); frame != scope.frames.rend(); ++frame) {
      scope.Spend(8 * frame->size());
      if (const Value* found = Find(*frame, name)) return *found;
    }
    return Value();
  };
}

Expression ParseExpression(TokenStream& tokens, bool conditional) {
  return conditional ? ExpressionParser(tokens).Conditional() : ExpressionParser(tokens).Logical("or");
}

}  // namespace graft::jinja
