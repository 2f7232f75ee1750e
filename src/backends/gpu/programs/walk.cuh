#pragma once

// How threads cover a program's positions and join its totals. A Body is the program. It has:
//
//   Index, capacity         the type of positions and offsets, and room for how many operands
//   walk(), operand(i)      from its arguments
//   each_operand(visit)     calls visit(i) for each
//   run(cursor, terms)      loads, computes and stores a group, and gives what is to be reduced
//   reducer(), totals()     how to reduce, and to how many totals for a group
//   last_operand()          which takes them

#include "backends/gpu/programs/formulas.cuh"

namespace treadle::gpu::programs {

__device__ inline Word load_element(const unsigned char* address, DType dtype) {
  if (size_of(dtype) == 4) return *reinterpret_cast<const uint32_t*>(address);
  if (size_of(dtype) == 2) return *reinterpret_cast<const uint16_t*>(address);
  return size_of(dtype) == 8 ? *reinterpret_cast<const uint64_t*>(address) : *address;
}

__device__ inline void store_element(unsigned char* address, DType dtype, Word value) {
  if (size_of(dtype) == 4) {
    *reinterpret_cast<uint32_t*>(address) = static_cast<uint32_t>(value);
  } else if (size_of(dtype) == 2) {
    *reinterpret_cast<uint16_t*>(address) = static_cast<uint16_t>(value);
  } else if (size_of(dtype) == 8) {
    *reinterpret_cast<uint64_t*>(address) = value;
  } else {
    *address = static_cast<unsigned char>(value);
  }
}

// Where a group is.
template <class Body>
struct Cursor {
  using Index = typename Body::Index;

  __device__ explicit Cursor(const Body& body) {
    body.each_operand([&](int operand) { offsets[operand] = 0; });
  }
  __device__ Cursor(const Body& body, const Cursor& other) : count(other.count) {
    body.each_operand([&](int operand) { offsets[operand] = other.offsets[operand]; });
  }

  // Moves to position `index` of a space along which it hasn't moved.
  __device__ void seek(const Body& body, const Space& space, Index index) {
    const Walk& walk = body.walk();
#pragma unroll 1
    for (int loop = space.first; loop < space.end; ++loop) {
      Index position = index;
      if (loop + 1 < space.end) {
        index = quotient(position, walk.loops[loop]);
        position -= index * static_cast<Index>(walk.loops[loop].size);
      }
      if (loop == 0) {
        position *= group_size;
        const Index rest = static_cast<Index>(walk.row_length) - position;
        count = rest < group_size ? static_cast<int>(rest) : group_size;
      }
      body.each_operand([&](int operand) {
        offsets[operand] += position * static_cast<Index>(body.operand(operand).strides[loop]);
      });
    }
  }

  __device__ unsigned char* address(const Body& body, int operand, int element) const {
    const Operand& place = body.operand(operand);
    return place.data + (offsets[operand] + element * static_cast<Index>(place.strides[0]));
  }

  __device__ static Index quotient(Index position, const Extent& extent) {
    if constexpr (sizeof(Index) == 8) {
      return position / extent.size;
    } else {
      const auto small = static_cast<uint32_t>(position);
      const auto high = static_cast<uint32_t>(uint64_t{small} * extent.multiplier >> 32);
      return static_cast<Index>((high + small) >> extent.shift);
    }
  }

  Index offsets[Body::capacity];  // in bytes
  int count = 1;                  // of its elements
};

template <class Body>
__device__ void map_groups(const Body& body) {
  const Space& space = body.walk().kept;
  for (int64_t item = first_item(); item < space.count; item += item_step()) {
    Cursor<Body> cursor(body);
    cursor.seek(body, space, static_cast<typename Body::Index>(item));
    Word unused[group_size];
    body.run(cursor, unused);
  }
}

// A thread's totals for one kept position. The order of their terms depends on the Walk and the
// grid alone.
template <class Body>
class Totals {
 public:
  __device__ Totals(const Body& body, int64_t tile) : body_(body), tile_(tile) {
    const Walk& walk = body.walk();
    const auto thread = static_cast<int>(threadIdx.x);
    const int high = thread >> (walk.low_bits + walk.kept_bits);
    lane_ = (high << walk.low_bits) + (thread & ((1 << walk.low_bits) - 1));
    item_ = (tile << walk.kept_bits) + (thread >> walk.low_bits & ((1 << walk.kept_bits) - 1));
    clear();
  }

  // Every thread of the block takes part.
  __device__ void compute() {
    Cursor<Body> start(body_);
    if (is_present()) {
      start.seek(body_, body_.walk().kept, static_cast<Index>(item_));
      accumulate(start);
    }
    join_lanes();
    if (gridDim.y > 1 && !join_splits()) return;
    if (!is_present() || lane_ != 0) return;
    const Reducer reducer = body_.reducer();
    each_total([&](int total) {
      if (total >= start.count) return;
      store_element(start.address(body_, body_.last_operand(), total), reducer.dtype,
                    reducer.element_of(values_[total]));
    });
  }

 private:
  using Index = typename Body::Index;

  __device__ bool is_present() const { return item_ < body_.walk().kept.count; }
  __device__ int lanes() const { return static_cast<int>(blockDim.x) >> body_.walk().kept_bits; }

  template <class Visit>
  __device__ void each_total(Visit visit) const {
#pragma unroll
    for (int total = 0; total < group_size; ++total) {
      if (total < body_.totals()) visit(total);
    }
  }

  __device__ void clear() {
#pragma unroll
    for (int total = 0; total < group_size; ++total) values_[total] = body_.reducer().identity();
  }

  __device__ void accumulate(const Cursor<Body>& start) {
    const Reducer reducer = body_.reducer();
    const Space& space = body_.walk().reduced;
    const Index step = lanes() * static_cast<int>(gridDim.y);
    Index index = lanes() * static_cast<int>(blockIdx.y) + lane_;
    for (; index < static_cast<Index>(space.count); index += step) {
      Cursor<Body> cursor(body_, start);
      cursor.seek(body_, space, index);
      Word terms[group_size];
      body_.run(cursor, terms);
#pragma unroll
      for (int i = 0; i < group_size; ++i) {
        if (i < cursor.count) values_[i] = reducer(values_[i], reducer.total_of(terms[i]));
      }
    }
    if (body_.totals() > 1) return;
#pragma unroll
    for (int i = 1; i < group_size; ++i) values_[0] = reducer(values_[0], values_[i]);
  }

  // Leaves the result in lane 0.
  __device__ void join_lanes() {
    const Reducer reducer = body_.reducer();
    const Walk& walk = body_.walk();
    const int kept_mask = ((1 << walk.kept_bits) - 1) << walk.low_bits;
    auto& posted = shared<Word[group_size][max_threads]>();
    for (int bit = 1; bit < static_cast<int>(blockDim.x); bit *= 2) {
      if ((bit & kept_mask) != 0) continue;
      if (bit < warp_size) {
        each_total([&](int i) { values_[i] = reducer(values_[i], shuffle_xor(values_[i], bit)); });
        continue;
      }
      each_total([&](int i) { posted[i][threadIdx.x] = values_[i]; });
      __syncthreads();
      each_total([&](int i) { values_[i] = reducer(values_[i], posted[i][threadIdx.x ^ bit]); });
      __syncthreads();
    }
  }

  // The last of a tile's blocks to arrive joins them all, and returns true. A block that has splits
  // has only one tile.
  __device__ bool join_splits() {
    const Walk& walk = body_.walk();
    const auto partials = [&](int split) -> volatile Word* {
      return walk.partials + (split * walk.kept.count + item_) * body_.totals();
    };
    if (is_present() && lane_ == 0) {
      each_total([&](int i) { partials(static_cast<int>(blockIdx.y))[i] = values_[i]; });
      __threadfence();
    }
    __syncthreads();
    bool& is_last = shared<bool>();
    if (threadIdx.x == 0) {
      __threadfence();
      is_last = atomicAdd(walk.counters + tile_, 1U) == gridDim.y - 1;
      if (is_last) walk.counters[tile_] = 0;
      __threadfence();
    }
    __syncthreads();
    if (!is_last) return false;
    const Reducer reducer = body_.reducer();
    clear();
    const int splits = is_present() ? static_cast<int>(gridDim.y) : 0;
    for (int split = lane_; split < splits; split += lanes()) {
      Word parts[group_size] = {};
      each_total([&](int i) { parts[i] = partials(split)[i]; });
      each_total([&](int i) { values_[i] = reducer(values_[i], parts[i]); });
    }
    join_lanes();
    return true;
  }

  const Body& body_;
  int64_t tile_;
  int64_t item_;
  int lane_;
  Word values_[group_size];
};

template <class Body>
__device__ void reduce_groups(const Body& body) {
  const Walk& walk = body.walk();
  for (int64_t tile = blockIdx.x; tile << walk.kept_bits < walk.kept.count; tile += gridDim.x) {
    Totals<Body>(body, tile).compute();
  }
}

}  // namespace treadle::gpu::programs
