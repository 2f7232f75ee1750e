#pragma once

#include <cstdint>

#include "backends/common/selection_axes.h"
#include "treadle/dtype.h"

namespace treadle::gpu::indexing {

using selecting::Axis;
using selecting::Distances;

// A walk, with its innermost axis first. It has no array of Axis, after which GCC 12 would clear a
// launch's padding in the wrong places.
struct Axes {
  static constexpr int most = 10;

  int64_t count = 1;  // of positions
  int rank = 0;
  int64_t sizes[most] = {};
  int64_t steps[most][3] = {};

  constexpr Distances step(int axis) const {
    return {steps[axis][0], steps[axis][1], steps[axis][2]};
  }

  constexpr void set(int axis, const Axis& to) {
    sizes[axis] = to.size;
    steps[axis][0] = to.step.indexed;
    steps[axis][1] = to.step.plain;
    steps[axis][2] = to.step.table;
  }

  constexpr Distances at(int64_t position) const {
    Distances distances;
    int axis = 0;
    for (; axis < rank - 1; ++axis) {
      const int64_t rest = position / sizes[axis];
      distances = distances.plus(position - rest * sizes[axis], step(axis));
      position = rest;
    }
    return distances.plus(position, step(axis));
  }
};

// The ends of a gather or a scatter. Distances count elements, but a thread moves `unit_bytes`,
// which may be several neighbours.
struct Operands {
  unsigned char* indexed = nullptr;
  unsigned char* plain = nullptr;
  int element_bytes = 0;
  int unit_bytes = 0;
};

// Puts one index tensor's part into the table of offsets.
struct AddOffsets {
  static constexpr const char* kernel = "add_offsets";
  const int64_t* indices = nullptr;
  Axes walk;
  selecting::IndexRange range;
  int64_t stride = 0;
  bool is_first = false;
  int64_t* table = nullptr;
  uint32_t* alarm = nullptr;  // set by a bad index
};

struct Gather {
  static constexpr const char* kernel = "gather";
  Operands operands;
  Axes walk;
  const int64_t* table = nullptr;
};

// A scatter's axes are of three kinds. Writes can meet only along the *rivals*, which don't move
// through the target. The indices vary along the *lines*, and not along the *free* axes.
//
// A Transfer stands for one line and rival, and all the free positions. They are sorted by line,
// then by target, and then by rival.
struct Transfer {
  int64_t target;
  int64_t source;
  // How many, from this one on, make up what its target gets; 0 if another answers for that.
  int64_t count;
};

struct ListTransfers {
  static constexpr const char* kernel = "list_transfers";
  Axes lines;
  Axes rivals;
  const int64_t* table = nullptr;  // [lines, rivals]
  const int64_t* order = nullptr;  // of each line's offsets, or null if it has one
  bool adds = false;
  Transfer* transfers = nullptr;
};

struct Transfers {
  Operands operands;
  DType dtype = DType::float32;
  const Transfer* list = nullptr;
  int64_t count = 0;
  Axes free;
  bool free_innermost = false;  // whether neighbouring threads take neighbouring free positions
  // The list is cut into bundles. Each that has a single target is summed first, so that no thread
  // adds up a long run alone.
  int64_t bundle = 0;
  void* bundle_sums = nullptr;  // [count / bundle, free positions], or null
};

struct SumBundles {
  static constexpr const char* kernel = "sum_bundles";
  Transfers transfers;
};

struct Scatter {
  static constexpr const char* kernel = "scatter";
  static constexpr int setting = 0;
  static constexpr int adding = 1;
  Transfers transfers;
};

struct CountUp {
  static constexpr const char* kernel = "count_up";
  int64_t* numbers = nullptr;
  int64_t count = 0;
};

}  // namespace treadle::gpu::indexing
