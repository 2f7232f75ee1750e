#pragma once

// All that Treadle asks of a GPU's library, libtreadle_cuda.so or libtreadle_hip.so. That holds the
// kernels and the calls into the vendor's runtime, and links nothing else of Treadle.

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "treadle/dtype.h"

namespace treadle::gpu {

struct DeviceFacts {
  std::string name;
  std::string architecture;  // such as sm_90 or gfx90a
  int warp_size = 32;
  int multiprocessors = 1;
  int max_shared_bytes = 0;  // for one block
  int64_t memory_bytes = 0;
  bool bfloat16_tiles = false;  // whether a Tile may be of bfloat16
};

// The vendor's own handles.
using StreamHandle = struct OpaqueStream*;
using EventHandle = struct OpaqueEvent*;
// The library's.
using Kernel = struct OpaqueKernel*;
using Graph = struct OpaqueGraph*;

// Every kernel takes one struct, by value.
struct KernelLaunch {
  Kernel kernel = nullptr;
  uint32_t blocks_x = 1;
  uint32_t blocks_y = 1;
  uint32_t blocks_z = 1;
  int32_t threads = 0;
  int32_t shared_bytes = 0;  // dynamic
  int32_t args_bytes = 0;
  const void* args = nullptr;
};

// A batch of matrices with contiguous rows or, if `transposed`, contiguous columns. Strides count
// elements.
struct LibraryMatrix {
  const void* data = nullptr;
  int64_t stride = 0;  // between the rows, or the columns
  int64_t batch_stride = 0;
  bool transposed = false;

  bool operator==(const LibraryMatrix&) const = default;
};

// output = left × right + bias + addend, for the vendor's library. Sums are float32, or float64 for
// float64 operands, and so are the last three. float32 operands are never rounded to fewer bits.
struct LibraryProduct {
  DType dtype = DType::float32;  // of the operands
  int64_t batches = 1;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  LibraryMatrix left;          // [rows, depth]
  LibraryMatrix right;         // [depth, columns]
  const void* bias = nullptr;  // [columns], or null
  LibraryMatrix addend;        // not transposed; its data may be null, or the output's
  LibraryMatrix output;        // not transposed

  bool operator==(const LibraryProduct&) const = default;
};

// A launch, or else, if that has no kernel, a product.
struct Command {
  KernelLaunch launch;
  const LibraryProduct* product = nullptr;
};

// A source to compile at run time, or a header that it includes by that name.
struct SourceFile {
  const char* name = nullptr;
  const char* text = nullptr;
};

// Failures are Errors that name the call and the vendor's reason, and leave the device usable if
// the vendor's runtime does. What gives something back never throws. Calls apply to the thread's
// selected device, and only one thread at a time makes calls for a device, except for those on
// events and `compile`.
class Driver {
 public:
  // At least one: `open` fails otherwise.
  virtual int device_count() = 0;
  virtual DeviceFacts facts(int device) = 0;
  // The thread's, which may be another library's choice.
  virtual int selected() = 0;
  // Returns the one that was selected before.
  virtual int select(int device) = 0;

  // Null if memory has run out. Aligned to 256 bytes.
  virtual std::byte* allocate(int64_t bytes) = 0;
  // Waits for all the device's work.
  virtual void release(std::byte* memory) noexcept = 0;
  // On the host, for ever. Throws OutOfMemoryError.
  virtual std::byte* allocate_pinned(int64_t bytes) = 0;
  // Each side is the device's memory or pinned. Both return at once.
  virtual void copy(StreamHandle stream, std::byte* to, const std::byte* from, int64_t bytes) = 0;
  virtual void zero(StreamHandle stream, std::byte* memory, int64_t bytes) = 0;

  // It doesn't wait for the vendor's default stream. Streams are never destroyed.
  virtual StreamHandle create_stream() = 0;
  virtual void synchronize(StreamHandle stream) = 0;
  virtual void synchronize_device() = 0;
  virtual EventHandle create_event(bool timed) = 0;
  virtual void destroy(EventHandle event) noexcept = 0;
  // The stream of these two may be another library's.
  virtual void record(EventHandle event, StreamHandle stream) = 0;
  virtual void wait(StreamHandle stream, EventHandle event) = 0;
  virtual bool done(EventHandle event) = 0;
  virtual void synchronize(EventHandle event) = 0;
  virtual double seconds_between(EventHandle earlier, EventHandle later) = 0;

  // One of the library's own, ready for as much shared memory as the device has. Throws if there is
  // none, or if its struct has another size.
  virtual Kernel find_kernel(const char* name, int variant, int args_bytes) = 0;
  // False if there is no library, or it has no method for these sizes and alignments.
  virtual bool can_multiply(const LibraryProduct& product) = 0;
  virtual void submit(StreamHandle stream, const Command& command) = 0;

  // Runs nothing. Null if the runtime can't make one of these, which are then submitted one by one.
  virtual Graph build_graph(StreamHandle stream, std::span<const Command> commands) = 0;
  // Changes the arguments or sizes of a launch, for later replays. False if the runtime can't, and
  // then the graph must be destroyed.
  virtual bool update_graph(Graph graph, int command, const KernelLaunch& launch) = 0;
  virtual void replay(StreamHandle stream, Graph graph) = 0;
  // A replay may be under way.
  virtual void destroy(Graph graph) noexcept = 0;

  // Changes whenever `compile` might give another result. Empty if there is no compiler.
  virtual std::string compiler_identity() = 0;
  // The first file is the source. Multiplies and adds are not contracted. Needs no device.
  virtual std::string compile(std::span<const SourceFile> files,
                              const std::string& architecture) = 0;
  // Of an `extern "C"` kernel, for ever.
  virtual Kernel load_kernel(const std::string& binary, const char* name, int args_bytes) = 0;

 protected:
  ~Driver() = default;
};

// The library's one symbol. It throws UnsupportedError, with the reason and what to do, if there is
// no driver or no device, or if the library is of another version of Treadle.
inline constexpr const char* open_symbol = "treadle_gpu_open";
using Open = Driver*(const char* version);

}  // namespace treadle::gpu
