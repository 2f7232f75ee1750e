#include "text/jinja/syntax.h"

#include <algorithm>

#include "text/jinja/budget.h"

namespace treadle::jinja {

void Node::add(Node child) {
  if (child.height == max_depth) fail_on_limit(max_depth, "levels of operations and calls");
  height = std::max(height, child.height + 1);
  children.push_back(std::move(child));
}

void Node::add_first(Node child) {
  add(std::move(child));
  std::rotate(children.begin(), children.end() - 1, children.end());
}

}  // namespace treadle::jinja
