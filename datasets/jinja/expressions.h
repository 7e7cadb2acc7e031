#pragma once

#include <deque>
#include <functional>
#include <map>
#include <vector>

#include "datasets/jinja/builtins.h"
#include "datasets/jinja/tokens.h"
#include "datasets/jinja/value.h"

namespace graft::jinja {

struct Scope;
using Macro = std::function<Value(Scope&, const Arguments&)>;

// One rendering's variables and output.
struct Scope {
  // Throws WorkLimitError once a rendering has done too much. The unit is about a byte.
  void Spend(size_t work);

  std::vector<Dict> frames;  // The innermost last.
  std::deque<Dict> namespaces;
  std::map<std::string, const Macro*> macros;  // They belong to the compiled template.
  int macro_depth = 0;
  std::string output;
  size_t spent = 0;
};

using Expression = std::function<Value(Scope&)>;

Expression Variable(const std::string& name);

// Without `conditional`, it stops at an `if`, as the sequence of a for loop does.
Expression ParseExpression(TokenStream& tokens, bool conditional = true);

}  // namespace graft::jinja
