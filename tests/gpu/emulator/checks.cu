// `checks NAME` runs one of the cases below, for test_emulator.py. A case compares the
// building blocks of kernels with plain loops, or has a fault that the emulator must bring out.

#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <utility>
#include <vector>

#include "backends/gpu/device/tile.cuh"

namespace treadle::gpu {
namespace {

constexpr int threads = 128;
constexpr int count = 1024;

void require(bool holds, const char* otherwise = "wrong result") {
  if (holds) return;
  std::fprintf(stderr, "%s\n", otherwise);
  std::exit(1);
}

void require(cudaError_t error) {
  require(error == cudaSuccess, cudaGetErrorString(error));
}

struct Args {
  static constexpr const char* kernel = "checked";
  float* values;
};

float* on_device() {
  void* memory = nullptr;
  require(cudaMalloc(&memory, count * sizeof(float)));
  return static_cast<float*>(memory);
}

float* pinned() {
  void* memory = nullptr;
  require(cudaHostAlloc(&memory, count * sizeof(float), 0));
  return static_cast<float*>(memset(memory, 0, count * sizeof(float)));
}

void copy(float* to, const float* from, cudaStream_t stream = nullptr) {
  require(cudaMemcpyAsync(to, from, count * sizeof(float), cudaMemcpyDefault, stream));
}

const float* fetch(const float* values) {
  float* host = pinned();
  copy(host, values);
  require(cudaDeviceSynchronize());
  return host;
}

struct How {
  dim3 blocks;
  int shared_bytes = 0;
  float* values = on_device();
  cudaStream_t stream = nullptr;
};

void launch(void (*kernel)(Args), How how) {
  void* args = &how.values;
  require(cudaLaunchKernel(entry_point(kernel), how.blocks, threads, &args, how.shared_bytes,
                           how.stream));
}

const float* run(void (*kernel)(Args), const How& how = {}) {
  launch(kernel, how);
  return fetch(how.values);
}

cudaStream_t new_stream() {
  cudaStream_t stream = nullptr;
  require(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

// Small integers, which 16-bit floats hold exactly.
float number(int matrix, int row, int column) {
  return static_cast<float>((row * 31 + column * (7 + row) + matrix * (11 + column)) % 13 - 6);
}

// Gives (left × rightᵀ) × leftᵀ, and the sums of its rows after it.
template <class T>
void tile_kernel(Args args) {
  auto& matrices = shared<Pack<T, 2 * 256>>();
  for (int i = threadIdx.x; i < 2 * 256; i += threads)
    matrices[i] = from_float<T>(number(i / 256, i / 16 % 16, i % 16));
  __syncthreads();
  const Tile<T> left = load_tile(&matrices[0], 16);
  TileSums first{};
  TileSums second{};
  multiply_add(first, left, load_tile(&matrices[256], 16));
  multiply_add(second, rounded<T>(first), left);
  float totals[tile_rows_per_lane] = {};
  for (int i = 0; i < tile_elements; ++i) {
    args.values[tile_row(i) * 16 + tile_column(i)] = second.values[i];
    totals[row_slot(i)] += second.values[i];
  }
  for (int slot = 0; slot < tile_rows_per_lane; ++slot)
    args.values[256 + row_of_slot(slot)] = row_reduce(totals[slot], Sum{});
}

template <class T>
void check_tiles() {
  const float* values = run(tile_kernel<T>);
  for (int row = 0; row < 16; ++row) {
    float first[16] = {};
    for (int i = 0; i < 256; ++i)
      first[i / 16] += number(0, row, i % 16) * number(1, i / 16, i % 16);
    float total = 0;
    for (int column = 0; column < 16; ++column) {
      float sum = 0;
      for (int k = 0; k < 16; ++k) sum += to_float(from_float<T>(first[k])) * number(0, column, k);
      require(values[row * 16 + column] == sum);
      total += sum;
    }
    require(values[256 + row] == total);
  }
}

void check_reductions() {
  const float* values = run([](Args args) {
    const float own = threadIdx.x * threadIdx.x % 101;
    float* results = args.values + threadIdx.x * 6;
    results[0] = block_reduce(own, Sum{});
    results[1] = block_reduce(own, Largest{});
    results[2] = warp_reduce(double{own}, Sum{});
    results[3] = warp_reduce<8>(own, Sum{});
    results[4] = shuffle(own, 5);
    results[5] = ballot(own > 50) >> (warp_size - 1 - lane_index()) & 1;
  });
  const auto sum_around = [](int thread, int width) {
    int sum = 0;
    for (int i = thread / width * width; i < (thread / width + 1) * width; ++i) sum += i * i % 101;
    return sum;
  };
  for (int thread = 0; thread < threads; ++thread) {
    const int first = thread / warp_size * warp_size;
    const int expected[] = {
        sum_around(thread, threads),   100,
        sum_around(thread, warp_size), sum_around(thread, 8),
        sum_around(first + 5, 1),      sum_around(thread ^ (warp_size - 1), 1) > 50};
    for (int i = 0; i < 6; ++i) require(values[thread * 6 + i] == expected[i]);
  }
}

// Every finite value, and the numbers at and around the midpoint between it and the next.
template <class T>
void check_rounding(int fraction_bits, int bias) {
  const auto value_of = [&](int bits) {
    const int exponent = bits >> fraction_bits;
    const int fraction = bits % (1 << fraction_bits) + (exponent > 0 ? 1 << fraction_bits : 0);
    return ldexp(fraction, max(exponent, 1) - bias - fraction_bits);
  };
  const auto infinity = static_cast<uint16_t>((2 * bias + 1) << fraction_bits);
  for (uint16_t bits = 0; bits < infinity; ++bits) {
    const float middle = (value_of(bits) + value_of(bits + 1)) / 2;
    require(to_float(T{bits}) == value_of(bits));
    require(from_float<T>(-value_of(bits)).bits == (bits | 0x8000));
    require(from_float<T>(nextafterf(middle, 0)).bits == bits);
    require(from_float<T>(middle).bits == bits + bits % 2);
    require(from_float<T>(nextafterf(middle, INFINITY)).bits == bits + 1);
  }
  require(to_float(from_float<T>(-INFINITY)) == -INFINITY && isnan(to_float(from_float<T>(NAN))));
}

// Thread `Reader` reads what `Writer` wrote, which needs a barrier.
template <int Writer, int Reader>
void check_race() {
  const float* values = run(
      [](Args args) {
        if (threadIdx.x == Writer) shared<float>() = 1;
        if (threadIdx.x == Reader) args.values[blockIdx.x] = shared<float>();
      },
      {.blocks = 16});
  for (int block = 0; block < 16; ++block) require(values[block] == 1);
}

template <bool Finishes>
void check_deferred_copy() {
  const float* values = run([](Args args) {
    if (threadIdx.x != 0) return;
    args.values[0] = 1;
    start_deferred_copy(&shared<Pack<float, 4>>(), args.values);
    if (Finishes) finish_deferred_copies();
    args.values[1] = shared<Pack<float, 4>>()[0];
  });
  require(values[1] == 1);
}

void fill(Args args) {
  args.values[threadIdx.x] = 1;
}

void __launch_bounds__(threads / 2) narrow(Args /*args*/) {}

template <bool Waits>
void check_two_streams() {
  float* values = on_device();
  float* host = pinned();
  cudaStream_t writer = new_stream();
  cudaStream_t reader = new_stream();
  cudaEvent_t written = nullptr;
  require(cudaEventCreateWithFlags(&written, cudaEventDefault));
  launch(fill, {.values = values, .stream = writer});
  require(cudaEventRecord(written, writer));
  if (Waits) require(cudaStreamWaitEvent(reader, written, 0));
  copy(host, values, reader);
  require(cudaStreamSynchronize(reader));
  require(host[0] == 1);
}

const std::pair<std::string_view, void (*)()> cases[] = {
    {"float16_tiles", check_tiles<Half>},
    {"bfloat16_tiles", check_tiles<Bfloat16>},
    {"reductions", check_reductions},
    {"float16_rounding", [] { check_rounding<Half>(10, 15); }},
    {"bfloat16_rounding", [] { check_rounding<Bfloat16>(7, 127); }},
    {"stream_that_waits", check_two_streams<true>},
    {"stream_that_does_not_wait", check_two_streams<false>},
    {"finished_copy", check_deferred_copy<true>},
    {"unfinished_copy", check_deferred_copy<false>},
    {"race_with_an_earlier_lane", check_race<0, 1>},
    {"race_with_a_later_lane", check_race<1, 0>},
    {"race_with_an_earlier_warp", check_race<0, 64>},
    {"fresh_device_memory", [] { require(!isnan(*fetch(on_device()))); }},
    {"barrier_that_a_warp_misses",
     [] {
       run([](Args) {
         if (warp_index() == 0) __syncthreads();
       });
     }},
    {"two_barriers",
     [] {
       run([](Args) {
         if (warp_index() == 0) __syncthreads();
         if (warp_index() != 0) __syncthreads();
       });
     }},
    {"shuffle_that_a_lane_misses",
     [] {
       run([](Args) {
         if (lane_index() != 3) shuffle(1, 0);
       });
     }},
    {"write_past_the_end", [] { run([](Args args) { args.values[count] = 0; }); }},
    {"write_before_the_start", [] { run([](Args args) { args.values[-1] = 0; }); }},
    {"write_past_a_shared_variable",
     [] { run([](Args) { (&shared<int>())[threadIdx.x % 2] = 0; }); }},
    {"write_past_dynamic_shared_memory",
     [] { run([](Args) { dynamic_shared<int>()[3] = 0; }, {.shared_bytes = 12}); }},
    {"misaligned_load",
     [] { run([](Args args) { store_pack(args.values, load_pack<4>(args.values + 6)); }); }},
    {"freed_memory",
     [] {
       float* values = on_device();
       require(cudaFree(values));
       launch(fill, {.values = values});
       require(cudaDeviceSynchronize());
     }},
    {"host_touches_device_memory", [] { require(*on_device() == 0); }},
    {"memory_of_another_device",
     [] {
       float* values = on_device();
       require(cudaSetDevice(1));
       launch(fill, {.values = values});
       require(cudaDeviceSynchronize());
     }},
    {"host_address_in_arguments", [] { run(fill, {.values = std::vector<float>(count).data()}); }},
    {"copy_of_unpinned_memory", [] { copy(on_device(), std::vector<float>(count).data()); }},
    {"pinned_memory_reused_early",
     [] {
       float* host = pinned();
       float* values = on_device();
       copy(values, host);
       host[0] = 1;
       require(*fetch(values) == 0);
     }},
    {"grid_too_high", [] { run(fill, {.blocks = {1, 65536}}); }},
    {"block_beyond_its_bounds", [] { run(narrow); }},
    {"shared_memory_without_opting_in", [] { run(fill, {.shared_bytes = (48 << 10) + 1}); }},
    {"shared_variables_too_large", [] { run([](Args) { shared<char[(48 << 10) + 1]>(); }); }},
    {"allocation_while_capturing",
     [] {
       require(cudaStreamBeginCapture(new_stream(), cudaStreamCaptureModeThreadLocal));
       on_device();
     }},
};

}  // namespace
}  // namespace treadle::gpu

int main(int count, char** arguments) {
  for (const auto& [name, check] : treadle::gpu::cases) {
    if (count != 2 || name != arguments[1]) continue;
    check();
    return 0;
  }
  std::fputs("no such case\n", stderr);
  return 2;
}
