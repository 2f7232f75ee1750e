#pragma once

#include <vector>

#include "text/jinja/lexer.h"
#include "text/jinja/syntax.h"

namespace treadle::jinja {

// A whole template, as a block.
Node parse(const std::vector<Token>& tokens);

}  // namespace treadle::jinja
