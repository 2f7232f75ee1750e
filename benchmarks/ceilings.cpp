// Measures the most that this machine can do, and prints it as JSON.
//
//   ceilings memory|float32|int8 THREADS
//
// The arithmetic is in assembly, on registers alone, so that no compiler changes what is counted.

#include <fmt/core.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <barrier>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <string>
#include <thread>
#include <vector>

namespace {

struct Ceiling {
  std::string method;
  double per_second = 0;
};

struct Loop {
  const char* type;
  const char* instructions;
  bool supported;
  int operations;  // in one turn; a multiplication and an addition count as two
  void (*run)(int64_t turns);
};

#if defined(__x86_64__)

// The body is repeated for each of twelve independent sums, whose register is \r.
#define TWELVE_TIMES(body)                                                                         \
  [](int64_t turns) {                                                                              \
    asm volatile("vzeroall; 1: .irp r,0,1,2,3,4,5,6,7,8,9,10,11\n" body                            \
                 "\n.endr; dec %0; jnz 1b; vzeroupper"                                             \
                 : "+r"(turns)                                                                     \
                 :                                                                                 \
                 : "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", \
                   "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15", "cc");                    \
  }

// Two byte products are added in 16 bits before they are widened, which is the cheapest way to
// 32-bit sums without VNNI. `v` is the registers' prefix.
#define BYTE_PRODUCTS(v)                                                                      \
  "vpmaddubsw " v "14," v "15," v "12; vpmaddubsw " v "15," v "14," v "13; vpaddw " v "12," v \
  "13," v "12; vpmaddwd " v "14," v "12," v "12; vpaddd " v "12," v "\\r," v "\\r"

bool may_use_tiles() {
  constexpr int request_permission = 0x1023;
  constexpr int tile_data = 18;
  return __builtin_cpu_supports("amx-int8") &&
         syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
}

void multiply_tiles(int64_t turns) {
  const struct {
    uint8_t palette[16] = {1};
    uint16_t row_bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
    uint8_t rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
  } shapes;
  asm volatile(
      "ldtilecfg %1; 1: .irp r,0,1,2,3,4,5\n tdpbssd %%tmm7,%%tmm6,%%tmm\\r\n"
      ".endr; dec %0; jnz 1b; tilerelease"
      : "+r"(turns)
      : "m"(shapes)
      : "cc");
}

std::vector<Loop> arithmetic_loops() {
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  const bool avx512 = __builtin_cpu_supports("avx512bw");
  return {
      {"float32", "AVX2 FMA", avx2, 12 * 16, TWELVE_TIMES("vfmadd231ps %%ymm14,%%ymm15,%%ymm\\r")},
      {"float32", "AVX-512 FMA", avx512, 12 * 32,
       TWELVE_TIMES("vfmadd231ps %%zmm14,%%zmm15,%%zmm\\r")},
      {"int8", "AVX2 vpmaddubsw", avx2, 12 * 128, TWELVE_TIMES(BYTE_PRODUCTS("%%ymm"))},
      {"int8", "AVX-512 vpmaddubsw", avx512, 12 * 256, TWELVE_TIMES(BYTE_PRODUCTS("%%zmm"))},
      {"int8", "AVX-VNNI", __builtin_cpu_supports("avxvnni") != 0, 12 * 64,
       TWELVE_TIMES("%{vex%} vpdpbusd %%ymm14,%%ymm15,%%ymm\\r")},
      {"int8", "AVX-512 VNNI", __builtin_cpu_supports("avx512vnni") != 0, 12 * 128,
       TWELVE_TIMES("vpdpbusd %%zmm14,%%zmm15,%%zmm\\r")},
      {"int8", "AMX", may_use_tiles(), 6 * 2 * 16 * 16 * 64, multiply_tiles},
  };
}

#define WIDEST_LOADS __attribute__((target_clones("avx512f", "avx2", "default")))

#elif defined(__aarch64__)

// The body is repeated for each of sixteen independent sums, whose register is \r.
#define SIXTEEN_TIMES(body)                                                                  \
  [](int64_t turns) {                                                                        \
    asm volatile(                                                                            \
        ".arch armv8.2-a+dotprod+i8mm\n"                                                     \
        ".irp r,0,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"                         \
        "movi v\\r\\().16b, 0\n.endr\n"                                                      \
        "1: .irp r,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n" body                   \
        "\n.endr\n subs %0, %0, 1\n b.ne 1b"                                                 \
        : "+r"(turns)                                                                        \
        :                                                                                    \
        : "v0", "v16", "v17", "v18", "v19", "v20", "v21", "v22", "v23", "v24", "v25", "v26", \
          "v27", "v28", "v29", "v30", "v31", "cc");                                          \
  }

std::vector<Loop> arithmetic_loops() {
  return {
      {"float32", "NEON FMA", true, 16 * 8, SIXTEEN_TIMES("fmla v\\r\\().4s, v0.4s, v0.4s")},
      {"int8", "NEON smlal", true, 16 * 16, SIXTEEN_TIMES("smlal v\\r\\().8h, v0.8b, v0.8b")},
      {"int8", "Arm sdot", (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0, 16 * 32,
       SIXTEEN_TIMES("sdot v\\r\\().4s, v0.16b, v0.16b")},
      {"int8", "Arm smmla", (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0, 16 * 64,
       SIXTEEN_TIMES("smmla v\\r\\().4s, v0.16b, v0.16b")},
  };
}

#define WIDEST_LOADS

#else

std::vector<Loop> arithmetic_loops() {
  return {};
}

#define WIDEST_LOADS

#endif

// The shortest time, of several trials, in which all the threads do `work(thread)` at once.
double best_seconds(int threads, int trials, const std::function<void(int)>& work) {
  using Clock = std::chrono::steady_clock;
  std::vector<Clock::time_point> marks;
  marks.reserve(trials + 1);
  std::barrier all_done(threads, [&]() noexcept { marks.push_back(Clock::now()); });
  std::vector<std::thread> team;
  for (int thread = 0; thread < threads; ++thread) {
    team.emplace_back([&, thread] {
      all_done.arrive_and_wait();
      for (int trial = 0; trial < trials; ++trial) {
        work(thread);
        all_done.arrive_and_wait();
      }
    });
  }
  for (std::thread& member : team) member.join();
  auto best = Clock::duration::max();
  for (int trial = 0; trial < trials; ++trial) {
    best = std::min(best, marks[trial + 1] - marks[trial]);
  }
  return std::chrono::duration<double>(best).count();
}

Ceiling arithmetic_ceiling(const std::string& type, int threads) {
  constexpr int64_t turns = 4'000'000;
  Ceiling best;
  for (const Loop& loop : arithmetic_loops()) {
    if (loop.type != type || !loop.supported) continue;
    const double seconds = best_seconds(threads, 12, [&](int) { loop.run(turns); });
    const double rate = static_cast<double>(threads * turns * loop.operations) / seconds;
    if (rate > best.per_second) best = {loop.instructions, rate};
  }
  return best;
}

using Words = uint64_t __attribute__((vector_size(32)));
struct CacheLine {
  Words low, high;
};

// Reads `streams` runs of `length` lines each, side by side.
WIDEST_LOADS void read_streams(const CacheLine* lines, int64_t length, int streams) {
  constexpr int lines_ahead = 16;
  Words seen = {};
  for (int64_t index = 0; index < length; ++index) {
    for (int stream = 0; stream < streams; ++stream) {
      const CacheLine* line = lines + stream * length + index;
      __builtin_prefetch(line + lines_ahead);
      seen |= line->low | line->high;
    }
  }
  asm volatile("" : : "r"(seen[0] | seen[1] | seen[2] | seen[3]));
}

Ceiling memory_ceiling(int threads) {
  // Not a power of two, which would put every stream in the same sets of the caches.
  constexpr int64_t bytes = 1'000'000'000;
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return {};
  madvise(memory, bytes, MADV_HUGEPAGE);
  auto* lines = static_cast<CacheLine*>(memory);
  const int64_t share = bytes / sizeof(CacheLine) / threads;
  best_seconds(threads, 1, [&](int thread) {
    std::memset(lines + thread * share, 1, share * sizeof(CacheLine));
  });
  Ceiling best;
  for (const int streams : {2, 4, 8}) {
    const double seconds = best_seconds(threads, 15, [&](int thread) {
      read_streams(lines + thread * share, share / streams, streams);
    });
    const double rate = bytes / seconds;
    if (rate > best.per_second) best = {fmt::format("{} streams a thread", streams), rate};
  }
  munmap(memory, bytes);
  return best;
}

}  // namespace

int main(int count, char** arguments) {
  const int threads = count == 3 ? std::atoi(arguments[2]) : 0;
  if (threads < 1) {
    fmt::print(stderr, "usage: ceilings memory|float32|int8 THREADS\n");
    return 2;
  }
  const std::string kind = arguments[1];
  const Ceiling ceiling =
      kind == "memory" ? memory_ceiling(threads) : arithmetic_ceiling(kind, threads);
  if (ceiling.per_second == 0) {
    fmt::print(stderr, "ceilings: {} can't be measured on this machine\n", kind);
    return 1;
  }
  fmt::print(R"({{"method": "{}", "per_second": {:.0f}}})"
             "\n",
             ceiling.method, ceiling.per_second);
}
