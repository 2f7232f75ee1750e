#pragma once

// The part of the emulator that kernels call, those compiled at run time too.

#pragma GCC visibility push(default)

namespace emulator {

struct Index {
  unsigned x, y, z;
};

// Of the thread that is running.
extern Index threadIdx, blockIdx, blockDim, gridDim;

void block_barrier(int line);
void sync_warp();
unsigned shuffle_word(unsigned word, int lane);
unsigned shuffle_word_xor(unsigned word, int mask);
__UINT64_TYPE__ ballot(bool vote);
void trap();

// A lane's share of d += a × b, for mma.m16n8k16 in a warp of 32 or v_mfma_f32_16x16x16 in one
// of 64.
struct Fragments {
  float* d;
  const unsigned* a;
  const unsigned* b;
  bool bfloat16;
};

void multiply_fragments(const Fragments& fragments);

[[gnu::const]] float half_bits_to_float(unsigned short bits);
[[gnu::const]] unsigned short float_to_half_bits(float value);

struct SharedVariable {
  long bytes;
  long alignment;
  void* memory = nullptr;
  long block = 0;  // the last that used it
};

void* shared_memory(SharedVariable& variable);
void* dynamic_shared_memory();

struct alignas(16) Chunk {
  unsigned words[4];
};

// Poisons `to` until the thread finishes its copies, as cp.async leaves it undefined.
void defer_store(Chunk& to, Chunk value);
void finish_copies();

using Caller = void(void (*function)(), const void* args);

// Returns what the runtime takes as the kernel's address.
const void* add_kernel(const char* name, void (*function)(), Caller* call, int args_bytes);

}  // namespace emulator

#pragma GCC visibility pop
