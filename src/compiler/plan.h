#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "backends/program_kernels.h"
#include "compiler/arena.h"
#include "compiler/graph.h"

namespace treadle::compiler {

// A graph, optimized and bound to its kernels.
class Plan {
 public:
  // The passes assume that buffers don't overlap. Where written ones do, leave them out.
  explicit Plan(Graph graph, bool optimize = true);

  const Graph& graph() const { return graph_; }
  const Arena& arena() const { return arena_; }
  const std::vector<int>& writer_counts() const { return writers_; }

  // Each buffer is at its address, except that temporaries with none go in an arena. `chosen` has
  // a flag for each step, or is empty for all. Callers take turns. What it launches on a GPU
  // replays as graphs.
  void run(std::span<std::byte* const> addresses, const std::vector<bool>& chosen = {}) const;

  std::string text() const;

 private:
  struct Kernel {
    Tensors inputs;
    Tensors outputs;
    const Backend* backend = nullptr;
    std::unique_ptr<BoundProgram> program;  // null for an op
  };

  Kernel bind(const Step& step);
  void run_steps(std::span<std::byte* const> addresses, const std::vector<bool>& chosen) const;
  void run_step(size_t index) const;

  Graph graph_;
  size_t recorded_steps_;
  Arena arena_;
  std::vector<int> writers_;
  std::vector<Kernel> kernels_;
  // The kernels' tensors view these, and a run points them at its memory.
  std::vector<std::shared_ptr<PendingStorage>> storages_;
  std::vector<int> used_buffers_;
  mutable std::mutex running_;
};

// Whether a written buffer among `suspects` overlaps another external one, or the other way round.
bool writes_overlap(const Graph& graph, const std::vector<int>& writers,
                    std::span<std::byte* const> addresses, std::span<const int> suspects);

}  // namespace treadle::compiler
