#include "backends/gpu/driver/kernels.cuh"

#include <cstdlib>
#include <map>
#include <memory>
#include <sstream>
#include <string_view>
#include <utility>

// What the kernels were compiled for, in ascending order and with spaces between. The last of
// NVIDIA's comes with PTX. Empty if they run on any device.
#ifndef TREADLE_GPU_ARCHITECTURES
#define TREADLE_GPU_ARCHITECTURES ""
#endif

namespace treadle::gpu {

struct OpaqueKernel {
  const void* entry = nullptr;
  int args_bytes = 0;
#ifdef TREADLE_HIP
  // HIP launches what it loaded at run time in another way, and reads the binary until then.
  hipFunction_t loaded = nullptr;
  std::string binary;
#endif
};

namespace {

// Filled while the library loads. A kernel's handle is its address here.
std::map<std::pair<std::string, int>, OpaqueKernel>& registry() {
  static auto* const kernels = new std::map<std::pair<std::string, int>, OpaqueKernel>;
  return *kernels;
}

#ifdef TREADLE_HIP

bool runs_on(const std::string& code, const std::string& device, bool /*is_last*/) {
  return code == device;
}

#else

int capability_of(const std::string& architecture) {
  return std::atoi(architecture.c_str() + std::string_view("sm_").size());
}

bool runs_on(const std::string& code, const std::string& device, bool is_last) {
  return capability_of(code) <= capability_of(device) &&
         (is_last || capability_of(code) / 10 == capability_of(device) / 10);
}

// Also loads the kernel, which CUDA would put off until its first launch.
void allow_all_shared_memory(const void* entry) {
  cudaFuncAttributes attributes{};
  TREADLE_CALL(FuncGetAttributes, &attributes, entry);
  int bytes = 0;
  TREADLE_CALL(DeviceGetAttribute, &bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin,
               selected_device());
  TREADLE_CALL(FuncSetAttribute, entry, cudaFuncAttributeMaxDynamicSharedMemorySize,
               bytes - static_cast<int>(attributes.sharedSizeBytes));
}

#endif

// The architecture of the code that a device would run, or nothing.
std::string code_for(const std::string& device) {
  std::istringstream list(TREADLE_GPU_ARCHITECTURES);
  std::string best = list.str().empty() ? device : "";
  for (std::string code; list >> code;) {
    if (runs_on(code, device, list.eof())) best = code;
  }
  return best;
}

dim3 grid_of(const KernelLaunch& launch) {
  return {launch.blocks_x, launch.blocks_y, launch.blocks_z};
}

}  // namespace

// Declared in device/registry.cuh, which only a GPU's compiler can read.
void register_kernel(const char* name, int variant, int args_bytes, const void* entry) {
  const auto [place, is_new] = registry().try_emplace({name, variant});
  // Nothing may throw this early, so a second kernel of one name and variant fails when found.
  place->second.entry = is_new ? entry : nullptr;
  place->second.args_bytes = args_bytes;
}

namespace kernels {

DeviceFacts facts(int device) {
  DeviceFacts facts;
#ifdef TREADLE_HIP
  hipDeviceProp_t properties{};
  TREADLE_CALL(GetDeviceProperties, &properties, device);
  const std::string_view target = properties.gcnArchName;  // such as gfx90a:sramecc+:xnack-
  facts.architecture = target.substr(0, target.find(':'));
  facts.max_shared_bytes = static_cast<int>(properties.sharedMemPerBlock);
  facts.bfloat16_tiles = facts.architecture != "gfx908";
#else
  cudaDeviceProp properties{};
  TREADLE_CALL(GetDeviceProperties, &properties, device);
  facts.architecture = "sm_" + std::to_string(10 * properties.major + properties.minor);
  facts.max_shared_bytes = static_cast<int>(properties.sharedMemPerBlockOptin);
  const std::string code = code_for(facts.architecture);
  facts.bfloat16_tiles = !code.empty() && capability_of(code) >= 80;
#endif
  facts.name = properties.name;
  facts.warp_size = properties.warpSize;
  facts.multiprocessors = properties.multiProcessorCount;
  facts.memory_bytes = static_cast<int64_t>(properties.totalGlobalMem);
  return facts;
}

void require_code_for(const DeviceFacts& facts) {
  if (!code_for(facts.architecture).empty()) return;
  throw UnsupportedError("this build of Treadle has kernels for " TREADLE_GPU_ARCHITECTURES
                         ", and none for the " +
                         facts.name + " (" + facts.architecture +
                         "); install it again on this machine, or with TREADLE_GPU_ARCHITECTURES=" +
                         facts.architecture);
}

Kernel find(const char* name, int variant, int args_bytes) {
  const auto found = registry().find({name, variant});
  const auto fail = [&](const char* problem) {
    throw Error("variant " + std::to_string(variant) + " of the GPU kernel " + name + problem);
  };
  if (found == registry().end()) fail(" is not in the backend's library; build Treadle again");
  OpaqueKernel& kernel = found->second;
  if (kernel.entry == nullptr) fail(" is registered twice");
  if (kernel.args_bytes != args_bytes)
    fail(" takes other arguments in the backend's library; build Treadle again");
#ifndef TREADLE_HIP
  allow_all_shared_memory(kernel.entry);
#endif
  return &kernel;
}

Kernel load(const std::string& binary, const char* name) {
  auto kernel = std::make_unique<OpaqueKernel>();
#ifdef TREADLE_HIP
  kernel->binary = binary;
  hipModule_t module = nullptr;
  TREADLE_CALL(ModuleLoadData, &module, kernel->binary.data());
  TREADLE_CALL(ModuleGetFunction, &kernel->loaded, module, name);
#else
  cudaLibrary_t library = nullptr;
  TREADLE_CALL(LibraryLoadData, &library, binary.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0);
  cudaKernel_t loaded = nullptr;
  TREADLE_CALL(LibraryGetKernel, &loaded, library, name);
  kernel->entry = loaded;
  allow_all_shared_memory(kernel->entry);
#endif
  return kernel.release();
}

void launch(VendorStream stream, const KernelLaunch& launch) {
  void* args = const_cast<void*>(launch.args);
#ifdef TREADLE_HIP
  if (launch.kernel->loaded != nullptr) {
    size_t bytes = launch.args_bytes;
    void* packed[] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, args, HIP_LAUNCH_PARAM_BUFFER_SIZE, &bytes,
                      HIP_LAUNCH_PARAM_END};
    TREADLE_CALL(ModuleLaunchKernel, launch.kernel->loaded, launch.blocks_x, launch.blocks_y,
                 launch.blocks_z, launch.threads, 1, 1, launch.shared_bytes, stream, nullptr,
                 packed);
    return;
  }
#endif
  TREADLE_CALL(LaunchKernel, launch.kernel->entry, grid_of(launch), dim3(launch.threads), &args,
               launch.shared_bytes, stream);
}

bool update(TREADLE_VENDOR(GraphExec_t) graph, TREADLE_VENDOR(GraphNode_t) node,
            const KernelLaunch& launch) {
  if (node == nullptr || launch.kernel->entry == nullptr) return false;
  void* args = const_cast<void*>(launch.args);
  TREADLE_VENDOR(KernelNodeParams) parameters{};
  parameters.func = const_cast<void*>(launch.kernel->entry);
  parameters.gridDim = grid_of(launch);
  parameters.blockDim = dim3(launch.threads);
  parameters.sharedMemBytes = launch.shared_bytes;
  parameters.kernelParams = &args;
  return TREADLE_TRY(GraphExecKernelNodeSetParams, graph, node, &parameters);
}

}  // namespace kernels
}  // namespace treadle::gpu
