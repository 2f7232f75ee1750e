#pragma once

#include <string_view>
#include <vector>

#include "backends/lattice.h"
#include "treadle/transducer.h"

namespace treadle::transducer {

// A loss's options, checked, as the lattice takes them.
struct Recipe {
  // Throws for options that make no sense, or don't fit rows of that many logits.
  static Recipe of(std::string_view op, int64_t columns, const LossOptions& options);

  int64_t arc_count() const { return std::ssize(arcs); }
  bool operator==(const Recipe&) const = default;

  std::string_view op;  // a literal
  Alphabet alphabet;
  std::vector<Arc> arcs;  // of a plain lattice: the blank, and then the label
  double fastemit_lambda = 0;
  double delay_penalty = 0;
  double sigma = 0;
  double clamp = 0;
};

}  // namespace treadle::transducer
