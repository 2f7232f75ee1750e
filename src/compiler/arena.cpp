#include "compiler/arena.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <utility>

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

std::vector<Arena::Block> empty_blocks(const Graph& graph) {
  std::vector<Arena::Block> blocks;
  for (const Buffer& buffer : graph.buffers) {
    if (std::ranges::count(blocks, buffer.device, &Arena::Block::device) > 0) continue;
    blocks.push_back({buffer.device});
  }
  std::ranges::sort(blocks, {}, [](const Arena::Block& block) {
    return std::pair(block.device.kind, block.device.index);
  });
  return blocks;
}

}  // namespace

size_t Arena::block_on(Device device) const {
  return std::ranges::find(blocks, device, &Block::device) - blocks.begin();
}

int64_t Arena::bytes() const {
  int64_t total = 0;
  for (const Block& block : blocks) total += block.bytes;
  return total;
}

Arena plan_memory(const Graph& graph) {
  constexpr int64_t max_bytes = int64_t{1} << 60;
  constexpr int64_t gpu_alignment = 256;  // as that of a tensor of its own
  constexpr size_t released = SIZE_MAX;
  std::vector<size_t> last_use(graph.buffers.size());
  for (size_t step = 0; step < graph.steps.size(); ++step) {
    for_temporaries(graph, step, [&](int buffer) { last_use[buffer] = step; });
  }
  const auto room_for = [&](int buffer) {
    return round_up(
        std::clamp<int64_t>(graph.buffers[buffer].bytes, 1, max_bytes),
        graph.buffers[buffer].device.is_cpu() ? CachingAllocator::alignment : gpu_alignment);
  };
  Arena arena{empty_blocks(graph), std::vector<int64_t>(graph.buffers.size(), -1)};
  std::vector<Gaps> gaps(arena.blocks.size());
  const auto gaps_for = [&](int buffer) -> Gaps& {
    return gaps[arena.block_on(graph.buffers[buffer].device)];
  };
  for (size_t step = 0; step < graph.steps.size(); ++step) {
    for_temporaries(graph, step, [&](int buffer) {
      if (arena.offsets[buffer] >= 0) return;
      arena.offsets[buffer] = gaps_for(buffer).take(room_for(buffer));
      arena.bytes_without_sharing += room_for(buffer);
      if (arena.bytes_without_sharing >= max_bytes) {
        fail<OutOfMemoryError>("a plan's temporaries need over {} bytes", max_bytes);
      }
    });
    for_temporaries(graph, step, [&](int buffer) {
      if (last_use[buffer] != step) return;
      last_use[buffer] = released;
      gaps_for(buffer).give_back(arena.offsets[buffer], room_for(buffer));
    });
  }
  for (size_t block = 0; block < gaps.size(); ++block)
    arena.blocks[block].bytes = gaps[block].end();
  return arena;
}

}  // namespace treadle::compiler
