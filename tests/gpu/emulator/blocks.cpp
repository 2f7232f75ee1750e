// Runs kernels: one block at a time, with a fiber for each thread.
//
// A lane runs until it needs others, and a warp until it needs the block, so each gets as far ahead
// of the rest as it could on a GPU. Who goes first is drawn anew each time, from a fixed seed.

#include <alloca.h>

#include <array>
#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <random>
#include <string>

#include "emulator.h"

namespace emulator {

Index threadIdx, blockIdx, blockDim, gridDim;

namespace {

namespace context = boost::context;

constexpr int max_threads = 1024;
constexpr size_t stack_bytes = 256 << 10;

enum class Stop : uint8_t { start, end, barrier, warp_barrier, shuffle, ballot, product };

struct Thread {
  Stop stop = Stop::start;
  int line = 0;    // of a barrier
  int source = 0;  // the lane that a shuffle reads
  uint64_t given = 0;
  uint64_t received = 0;
  const Fragments* fragments = nullptr;
  std::vector<std::pair<Chunk*, Chunk>> deferred;
  context::fiber fiber;
};

// Fibers last for ever, since destroying one unwinds its stack. A thread that never waits hands its
// own straight on to the next.
auto& threads = *new std::array<Thread, max_threads>;
auto& idle_fibers = *new std::vector<context::fiber>;
auto& scheduler = *new context::fiber;
int fiber_count = 0;

const Launch* running = nullptr;
long block_serial = 0;
long static_bytes = 0;  // of the shared variables that this block has used
void* dynamic_memory = nullptr;
std::minstd_rand order;

template <class Visit>
void in_either_order(int64_t count, Visit visit) {
  const bool backwards = (order() & 256) != 0;
  for (int64_t step = 0; step < count; ++step) visit(backwards ? count - 1 - step : step);
}

Thread& own_thread() {
  return threads[threadIdx.x];
}

uint64_t stop_at(Stop stop, int line = 0) {
  Thread& thread = own_thread();
  thread.stop = stop;
  thread.line = line;
  scheduler = std::move(scheduler).resume();
  return thread.received;
}

context::fiber take_fiber() {
  if (!idle_fibers.empty()) {
    context::fiber fiber = std::move(idle_fibers.back());
    idle_fibers.pop_back();
    return fiber;
  }
  // Stacks that started at one offset in their pages would evict each other from the cache.
  const auto run = [offset = ++fiber_count % 21 * 192](context::fiber&& caller) -> context::fiber {
    asm volatile("" : : "r"(alloca(offset)));
    scheduler = std::move(caller);
    for (;;) {
      running->kernel->call(running->kernel->function, running->args.data());
      own_thread().deferred.clear();
      stop_at(Stop::end);
    }
  };
  return {std::allocator_arg, context::protected_fixedsize_stack(stack_bytes), run};
}

void resume(Thread& thread) {
  if (thread.stop == Stop::start) thread.fiber = take_fiber();
  threadIdx.x = &thread - threads.data();
  thread.fiber = std::move(thread.fiber).resume();
  if (thread.stop == Stop::end) idle_fibers.push_back(std::move(thread.fiber));
}

void require_same_stop(const Thread& first, const Thread& second) {
  if (first.stop == second.stop && first.line == second.line) return;
  const auto place = [](const Thread& thread) {
    constexpr std::array names{"the start", "the end",  "__syncthreads on line ", "sync_warp",
                               "a shuffle", "a ballot", "a tile's product"};
    return "thread " + std::to_string(&thread - threads.data()) + " is at " +
           names[static_cast<int>(thread.stop)] +
           (thread.line != 0 ? std::to_string(thread.line) : "");
  };
  fault("deadlock: %s, but %s", place(first).c_str(), place(second).c_str());
}

void exchange(std::span<Thread> lanes) {
  if (lanes[0].stop == Stop::shuffle) {
    for (Thread& lane : lanes) lane.received = lanes[lane.source & (lanes.size() - 1)].given;
  } else if (lanes[0].stop == Stop::ballot) {
    uint64_t votes = 0;
    for (size_t lane = 0; lane < lanes.size(); ++lane) votes |= lanes[lane].given << lane;
    for (Thread& lane : lanes) lane.received = votes;
  } else if (lanes[0].stop == Stop::product) {
    std::array<const Fragments*, 64> fragments;
    for (size_t lane = 0; lane < lanes.size(); ++lane) fragments[lane] = lanes[lane].fragments;
    multiply_warp({fragments.data(), lanes.size()});
  }
}

// Up to the next barrier of the block, or the end.
void run_warp(std::span<Thread> lanes) {
  for (;;) {
    in_either_order(std::ssize(lanes), [&](int64_t lane) { resume(lanes[lane]); });
    for (const Thread& lane : lanes) require_same_stop(lanes[0], lane);
    if (lanes[0].stop == Stop::barrier || lanes[0].stop == Stop::end) return;
    exchange(lanes);
  }
}

void run_block() {
  const int width = card().warp_size;
  const int warps = running->threads / width;
  ++block_serial;
  static_bytes = 0;
  poison(dynamic_memory, running->shared_bytes);
  for (int thread = 0; thread < running->threads; ++thread) threads[thread].stop = Stop::start;
  do {
    in_either_order(
        warps, [&](int64_t warp) { run_warp(std::span(threads).subspan(warp * width, width)); });
    for (int warp = 1; warp < warps; ++warp) require_same_stop(threads[0], threads[warp * width]);
  } while (threads[0].stop != Stop::end);
}

// From the no-ops that platform.h makes of __launch_bounds__.
int launch_bound(void (*function)()) {
#ifdef __aarch64__
  constexpr uint32_t no_op = 0xD503201F;
#else
  constexpr uint8_t no_op = 0x90;
#endif
  int bound = 0;
  for (auto* code = reinterpret_cast<decltype(&no_op)>(function); *--code == no_op;) bound += 32;
  return bound == 0 ? max_threads : std::min(bound, max_threads);
}

}  // namespace

const void* add_kernel(const char* name, void (*function)(), Caller* call, int args_bytes) {
  auto* kernel = new Kernel{name, function, call, args_bytes, launch_bound(function)};
  for (int& bytes : kernel->max_dynamic_bytes) bytes = default_shared_bytes;
  return kernel;
}

void Launch::operator()() const {
  running = this;
  gridDim = blocks;
  blockDim = {static_cast<unsigned>(threads), 1, 1};
  dynamic_memory = shared_bytes > 0 ? std::malloc(shared_bytes) : nullptr;
  in_either_order(int64_t{blocks.x} * blocks.y * blocks.z, [&](int64_t block) {
    blockIdx.x = block % blocks.x;
    blockIdx.y = block / blocks.x % blocks.y;
    blockIdx.z = block / blocks.x / blocks.y;
    run_block();
  });
  std::free(dynamic_memory);
  running = nullptr;
}

void fault(const char* format, ...) {
  std::fputs("GPU emulator: ", stderr);
  if (running != nullptr) {
    std::fprintf(stderr, "kernel %s, block (%u, %u, %u): ", running->kernel->name, blockIdx.x,
                 blockIdx.y, blockIdx.z);
  }
  va_list values;
  va_start(values, format);
  std::vfprintf(stderr, format, values);
  va_end(values);
  std::fputc('\n', stderr);
  std::abort();
}

void trap() {
  fault("thread %u trapped", threadIdx.x);
}

void block_barrier(int line) {
  stop_at(Stop::barrier, line);
}

void sync_warp() {
  stop_at(Stop::warp_barrier);
}

unsigned shuffle_word(unsigned word, int lane) {
  own_thread().given = word;
  own_thread().source = lane;
  return stop_at(Stop::shuffle);
}

unsigned shuffle_word_xor(unsigned word, int mask) {
  return shuffle_word(word, static_cast<int>(threadIdx.x) ^ mask);
}

uint64_t ballot(bool vote) {
  own_thread().given = vote ? 1 : 0;
  return stop_at(Stop::ballot);
}

void multiply_fragments(const Fragments& fragments) {
  own_thread().fragments = &fragments;
  stop_at(Stop::product);
}

void defer_store(Chunk& to, Chunk value) {
  own_thread().deferred.emplace_back(&to, value);
  poison(&to, sizeof(to));
}

void finish_copies() {
  for (const auto& [to, value] : own_thread().deferred) *to = value;
  own_thread().deferred.clear();
}

// Shared memory is on the heap, where the address sanitizer knows its bounds.
void* shared_memory(SharedVariable& variable) {
  if (variable.block == block_serial) return variable.memory;
  if (variable.memory == nullptr)
    variable.memory = ::operator new(variable.bytes, std::align_val_t(variable.alignment));
  variable.block = block_serial;
  poison(variable.memory, variable.bytes);
  static_bytes += variable.bytes;
  if (static_bytes > default_shared_bytes ||
      static_bytes + running->shared_bytes > card().max_shared_bytes) {
    fault("%ld bytes of shared variables, beside %d dynamic ones, are too many", static_bytes,
          running->shared_bytes);
  }
  return variable.memory;
}

void* dynamic_shared_memory() {
  return dynamic_memory;
}

}  // namespace emulator
