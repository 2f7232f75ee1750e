#pragma once

#include <cstdint>

#include "core/collective.h"
#include "treadle/tensor.h"

namespace treadle {

// The processes that each hold a share of one model, on a device of their own.
class Ranks {
 public:
  // Every rank makes one at the same point. On GPUs it uses NCCL or RCCL, if all have that.
  Ranks(Collective& collective, Device device);

  Collective& collective() const { return collective_; }
  int rank() const { return collective_.rank(); }
  int size() const { return collective_.size(); }

  // Of a contiguous float32 tensor, which it may overwrite. Every rank gets the same bits. On a GPU
  // it can't be part of a graph.
  Tensor sum(const Tensor& own) const;

 private:
  void connect_gpus(Device device);

  Collective& collective_;
  void* communicator_ = nullptr;  // NCCL's, or null if sums go through the host
  void* all_reduce_ = nullptr;
};

}  // namespace treadle
