// The Driver, and the library's one symbol.

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "backends/gpu/driver/compiler.cuh"
#include "backends/gpu/driver/kernels.cuh"
#include "backends/gpu/driver/multiplier.cuh"
#include "backends/gpu/driver/vendor.cuh"

namespace treadle::gpu {

using GraphNode = TREADLE_VENDOR(GraphNode_t);

struct OpaqueGraph {
  OpaqueGraph() = default;
  OpaqueGraph(const OpaqueGraph&) = delete;
  OpaqueGraph& operator=(const OpaqueGraph&) = delete;
  ~OpaqueGraph() {
    if (executable != nullptr) TREADLE_TRY(GraphExecDestroy, executable);
    if (captured != nullptr) TREADLE_TRY(GraphDestroy, captured);
  }

  TREADLE_VENDOR(Graph_t) captured = nullptr;  // owns the nodes
  TREADLE_VENDOR(GraphExec_t) executable = nullptr;
  std::vector<GraphNode> nodes;  // of each command; null for a product
};

namespace {

#ifdef TREADLE_HIP
// HIP 5 calls its graphs a beta.
constexpr bool has_graphs = HIP_VERSION_MAJOR >= 6;
#else
constexpr bool has_graphs = true;
#endif

// That of the launch just captured, or null.
GraphNode last_node(VendorStream stream) {
  TREADLE_VENDOR(StreamCaptureStatus) status{};
  const GraphNode* nodes = nullptr;
  size_t count = 0;
#ifdef TREADLE_HIP
  TREADLE_CALL(StreamGetCaptureInfo_v2, stream, &status, nullptr, nullptr, &nodes, &count);
#else
  const cudaGraphEdgeData* edges = nullptr;
  TREADLE_CALL(StreamGetCaptureInfo, stream, &status, nullptr, nullptr, &nodes, &edges, &count);
#endif
  return status == TREADLE_VENDOR(StreamCaptureStatusActive) && count == 1 ? nodes[0] : nullptr;
}

// Returns false, with the stream fit for use, if the commands can't be captured. `products` has an
// entry for each command.
bool capture(VendorStream stream, std::span<const Command> commands,
             std::span<const Multiplier::Prepared> products, OpaqueGraph& graph) {
  graph.nodes.resize(commands.size());
  // In this mode, other threads may allocate meanwhile. In none may they wait for the whole device.
  if (!TREADLE_TRY(StreamBeginCapture, stream, TREADLE_VENDOR(StreamCaptureModeThreadLocal)))
    return false;
  bool is_whole = true;
  try {
    for (size_t index = 0; index < commands.size(); ++index) {
      if (products[index]) {
        products[index](stream);
      } else {
        kernels::launch(stream, commands[index].launch);
        graph.nodes[index] = last_node(stream);
      }
    }
  } catch (const std::exception&) {
    is_whole = false;  // a command that is at fault fails again when it is submitted alone
  }
  return TREADLE_TRY(StreamEndCapture, stream, &graph.captured) && is_whole;
}

class VendorDriver final : public Driver {
 public:
  explicit VendorDriver(int count) : devices_(count) {}

  int device_count() override { return static_cast<int>(devices_.size()); }

  DeviceFacts facts(int device) override {
    DeviceFacts facts = kernels::facts(device);
    kernels::require_code_for(facts);
    return facts;
  }

  int selected() override { return selected_device(); }

  int select(int device) override {
    const int before = selected_device();
    // A new thread is on device 0, but has no context until it says so, and cuBLASLt needs one.
    thread_local bool has_context = false;
    if (before != device || !has_context) TREADLE_CALL(SetDevice, device);
    has_context = true;
    return before;
  }

  std::byte* allocate(int64_t bytes) override {
    void* memory = nullptr;
    try {
      TREADLE_CALL(Malloc, &memory, bytes);
    } catch (const OutOfMemoryError&) {
      return nullptr;
    }
    return static_cast<std::byte*>(memory);
  }

  void release(std::byte* memory) noexcept override {
    TREADLE_TRY(DeviceSynchronize);
    TREADLE_TRY(Free, memory);
  }

  std::byte* allocate_pinned(int64_t bytes) override {
    void* memory = nullptr;
#ifdef TREADLE_HIP
    TREADLE_CALL(HostMalloc, &memory, bytes, hipHostMallocPortable);
#else
    TREADLE_CALL(HostAlloc, &memory, bytes, cudaHostAllocPortable);
#endif
    return static_cast<std::byte*>(memory);
  }

  void copy(StreamHandle stream, std::byte* to, const std::byte* from, int64_t bytes) override {
    TREADLE_CALL(MemcpyAsync, to, from, bytes, TREADLE_VENDOR(MemcpyDefault), vendors(stream));
  }

  void zero(StreamHandle stream, std::byte* memory, int64_t bytes) override {
    TREADLE_CALL(MemsetAsync, memory, 0, bytes, vendors(stream));
  }

  StreamHandle create_stream() override {
    VendorStream stream = nullptr;
    TREADLE_CALL(StreamCreateWithFlags, &stream, TREADLE_VENDOR(StreamNonBlocking));
    return reinterpret_cast<StreamHandle>(stream);
  }

  void synchronize(StreamHandle stream) override {
    TREADLE_CALL(StreamSynchronize, vendors(stream));
  }

  void synchronize_device() override { TREADLE_CALL(DeviceSynchronize); }

  EventHandle create_event(bool timed) override {
    VendorEvent event = nullptr;
    TREADLE_CALL(EventCreateWithFlags, &event,
                 timed ? TREADLE_VENDOR(EventDefault) : TREADLE_VENDOR(EventDisableTiming));
    return reinterpret_cast<EventHandle>(event);
  }

  void destroy(EventHandle event) noexcept override { TREADLE_TRY(EventDestroy, vendors(event)); }

  void record(EventHandle event, StreamHandle stream) override {
    TREADLE_CALL(EventRecord, vendors(event), vendors(stream));
  }

  void wait(StreamHandle stream, EventHandle event) override {
    TREADLE_CALL(StreamWaitEvent, vendors(stream), vendors(event), 0);
  }

  bool done(EventHandle event) override {
    const Status status = TREADLE_VENDOR(EventQuery)(vendors(event));
    if (status != TREADLE_VENDOR(ErrorNotReady)) check(status, TREADLE_VENDOR_PREFIX "EventQuery");
    return succeeded(status);
  }

  void synchronize(EventHandle event) override { TREADLE_CALL(EventSynchronize, vendors(event)); }

  double seconds_between(EventHandle earlier, EventHandle later) override {
    float milliseconds = 0;
    TREADLE_CALL(EventElapsedTime, &milliseconds, vendors(earlier), vendors(later));
    return milliseconds / 1e3;
  }

  Kernel find_kernel(const char* name, int variant, int args_bytes) override {
    return kernels::find(name, variant, args_bytes);
  }

  bool can_multiply(const LibraryProduct& product) override {
    Multiplier* library = multiplier();
    return library != nullptr && library->can_multiply(product);
  }

  void submit(StreamHandle stream, const Command& command) override {
    if (command.launch.kernel != nullptr) return kernels::launch(vendors(stream), command.launch);
    prepare(*command.product, stream)(vendors(stream));
  }

  Graph build_graph(StreamHandle stream, std::span<const Command> commands) override {
    if (!has_graphs) return nullptr;
    std::vector<Multiplier::Prepared> products(commands.size());
    for (size_t index = 0; index < commands.size(); ++index) {
      if (commands[index].launch.kernel == nullptr)
        products[index] = prepare(*commands[index].product, stream);
    }
    StreamHandle& capturing = devices_[selected_device()].capturing;
    if (capturing == nullptr) capturing = create_stream();
    auto graph = std::make_unique<OpaqueGraph>();
    const bool built =
        capture(vendors(capturing), commands, products, *graph) &&
        TREADLE_TRY(GraphInstantiateWithFlags, &graph->executable, graph->captured, 0);
    return built ? graph.release() : nullptr;
  }

  bool update_graph(Graph graph, int command, const KernelLaunch& launch) override {
    return kernels::update(graph->executable, graph->nodes[command], launch);
  }

  void replay(StreamHandle stream, Graph graph) override {
    TREADLE_CALL(GraphLaunch, graph->executable, vendors(stream));
  }

  void destroy(Graph graph) noexcept override {
#ifdef TREADLE_HIP
    TREADLE_TRY(DeviceSynchronize);  // only CUDA promises to let a replay finish
#endif
    delete graph;
  }

  std::string compiler_identity() override { return compiler::identity(); }

  std::string compile(std::span<const SourceFile> files, const std::string& architecture) override {
    return compiler::compile(files, architecture);
  }

  Kernel load_kernel(const std::string& binary, const char* name, int /*args_bytes*/) override {
    return kernels::load(binary, name);
  }

 private:
  struct PerDevice {
    std::optional<std::unique_ptr<Multiplier>> multiplier;
    // Graphs are captured here, since other libraries may be using the stream that they are for.
    StreamHandle capturing = nullptr;
  };

  Multiplier* multiplier() {
    auto& multiplier = devices_[selected_device()].multiplier;
    if (!multiplier) multiplier = Multiplier::create();
    return multiplier->get();
  }

  Multiplier::Prepared prepare(const LibraryProduct& product, StreamHandle stream) {
    Multiplier* library = multiplier();
    if (library == nullptr) throw UnsupportedError("this backend has no library of products");
    return library->prepare(product, vendors(stream));
  }

  std::vector<PerDevice> devices_;
};

#ifdef TREADLE_HIP

std::string why_no_device(Status status) {
  return "HIP finds no AMD GPU (" + reason_for(status) +
         "); check that the amdgpu driver is loaded, that you may open /dev/kfd, and "
         "HIP_VISIBLE_DEVICES";
}

#else

std::string cuda_version(int number) {
  return std::to_string(number / 1000) + "." + std::to_string(number % 1000 / 10);
}

std::string why_no_device(Status status) {
  int version = 0;
  if (!TREADLE_TRY(DriverGetVersion, &version) || version == 0)
    return "there is no NVIDIA driver (libcuda.so.1); install one, or use the device cpu";
  if (status == cudaErrorInsufficientDriver) {
    return "the NVIDIA driver is for CUDA " + cuda_version(version) +
           ", and this build of Treadle needs " + cuda_version(CUDART_VERSION) +
           "; update the driver";
  }
  return "CUDA finds no GPU (" + reason_for(status) +
         "); check nvidia-smi and CUDA_VISIBLE_DEVICES";
}

#endif

int count_devices() {
  int count = 0;
  const Status status = TREADLE_VENDOR(GetDeviceCount)(&count);
  if (!succeeded(status)) throw UnsupportedError(why_no_device(status));
  if (count == 0) throw UnsupportedError(why_no_device(TREADLE_VENDOR(ErrorNoDevice)));
  // One device with code will do. The others fail when they are used.
  for (int device = 0;; ++device) {
    try {
      kernels::require_code_for(kernels::facts(device));
      return count;
    } catch (const UnsupportedError&) {
      if (device == count - 1) throw;
    }
  }
}

}  // namespace
}  // namespace treadle::gpu

extern "C" [[gnu::visibility("default")]] treadle::gpu::Driver* treadle_gpu_open(
    const char* version) {
  if (std::string_view(version) != TREADLE_VERSION) {
    throw treadle::UnsupportedError(
        std::string("the backend's library is of Treadle " TREADLE_VERSION ", not ") + version +
        "; install Treadle again");
  }
  static auto* const driver = new treadle::gpu::VendorDriver(treadle::gpu::count_devices());
  return driver;
}
