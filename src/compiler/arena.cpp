#include "compiler/arena.h"

#include <algorithm>
#include <iterator>
#include <map>

#include "core/allocator.h"
#include "core/arithmetic.h"
#include "core/errors.h"

namespace treadle::compiler {
namespace {

// The gaps in a block that grows when none fits.
class Gaps {
 public:
  int64_t end() const { return end_; }

  int64_t take(int64_t bytes) {
    auto best = gaps_.end();
    for (auto gap = gaps_.begin(); gap != gaps_.end(); ++gap) {
      if (gap->second >= bytes && (best == gaps_.end() || gap->second < best->second)) best = gap;
    }
    if (best == gaps_.end()) {
      if (gaps_.empty() || gaps_.rbegin()->first + gaps_.rbegin()->second != end_) gaps_[end_] = 0;
      best = std::prev(gaps_.end());
      best->second = bytes;
      end_ = best->first + bytes;
    }
    const auto [offset, size] = *best;
    gaps_.erase(best);
    if (size > bytes) gaps_[offset + bytes] = size - bytes;
    return offset;
  }

  void give_back(int64_t offset, int64_t bytes) {
    if (const auto next = gaps_.find(offset + bytes); next != gaps_.end()) {
      bytes += next->second;
      gaps_.erase(next);
    }
    const auto gap = gaps_.emplace(offset, bytes).first;
    if (gap == gaps_.begin() || std::prev(gap)->first + std::prev(gap)->second != offset) return;
    std::prev(gap)->second += bytes;
    gaps_.erase(gap);
  }

 private:
  std::map<int64_t, int64_t> gaps_;  // sizes by offset
  int64_t end_ = 0;
};

template <class Visit>
void for_temporaries(const Graph& graph, size_t step, const Visit& visit) {
  for (const auto* views : {&graph.steps[step].inputs, &graph.steps[step].outputs}) {
    for (const View& view : *views) {
      if (view.defined() && graph.buffers[view.buffer].role == Buffer::Role::temporary) {
        visit(view.buffer);
      }
    }
  }
}

}  // namespace

Arena plan_memory(const Graph& graph) {
  constexpr int64_t max_bytes = int64_t{1} << 60;
  constexpr size_t released = SIZE_MAX;
  std::vector<size_t> last_use(graph.buffers.size());
  for (size_t step = 0; step < graph.steps.size(); ++step) {
    for_temporaries(graph, step, [&](int buffer) { last_use[buffer] = step; });
  }
  const auto room_for = [&](int buffer) {
    return round_up(std::clamp<int64_t>(graph.buffers[buffer].bytes, 1, max_bytes),
                    CachingAllocator::alignment);
  };
  Arena arena{.offsets = std::vector<int64_t>(graph.buffers.size(), -1)};
  Gaps gaps;
  for (size_t step = 0; step < graph.steps.size(); ++step) {
    for_temporaries(graph, step, [&](int buffer) {
      if (arena.offsets[buffer] >= 0) return;
      arena.offsets[buffer] = gaps.take(room_for(buffer));
      arena.bytes_without_sharing += room_for(buffer);
      if (arena.bytes_without_sharing >= max_bytes) {
        fail<OutOfMemoryError>("a plan's temporaries need over {} bytes", max_bytes);
      }
    });
    for_temporaries(graph, step, [&](int buffer) {
      if (last_use[buffer] != step) return;
      last_use[buffer] = released;
      gaps.give_back(arena.offsets[buffer], room_for(buffer));
    });
  }
  arena.bytes = gaps.end();
  return arena;
}

}  // namespace treadle::compiler
