#include "core/gpu/library.h"

#include <algorithm>
#include <filesystem>

#include "core/errors.h"
#include "core/gpu/queue.h"
#include "core/platform/environment.h"
#include "core/platform/fork.h"
#include "core/platform/shared_library.h"
#include "treadle/info.h"

namespace treadle::gpu {
namespace {

namespace fs = std::filesystem;

constexpr const char* folder_variable = "TREADLE_BACKEND_PATH";

struct Library {
  Driver* driver = nullptr;
  int device_count = 0;
  std::string failure;
  uint64_t generation = platform::fork_generation();

  // Counting the devices has started the vendor's runtime, which doesn't survive a fork.
  bool is_inherited() const { return generation != platform::fork_generation(); }
};

std::vector<fs::path> library_folders() {
  if (const auto chosen = platform::environment_variable(folder_variable)) return {*chosen};
  return platform::library_folders();
}

Driver* open(Device::Kind kind) {
  const bool cuda = kind == Device::Kind::cuda;
  const std::string name = cuda ? "libtreadle_cuda.so" : "libtreadle_hip.so";
  for (const fs::path& folder : library_folders()) {
    std::error_code ignored;
    if (!fs::exists(folder / name, ignored)) continue;
    const platform::SharedLibrary library(folder / name);
    if (!library.failure().empty()) {
      fail<UnsupportedError>("{} can't be loaded: {}; install {}, or add it to LD_LIBRARY_PATH",
                             name, library.failure(), cuda ? "the CUDA toolkit" : "ROCm");
    }
    auto* entry = reinterpret_cast<Open*>(library.find(open_symbol));
    if (entry == nullptr) {
      fail<UnsupportedError>("{} is no backend of Treadle's", (folder / name).string());
    }
    return entry(version());
  }
  if (const auto chosen = platform::environment_variable(folder_variable)) {
    fail<UnsupportedError>(
        "there is no {} backend ({}) in {}, which {} names; unset that, or name the folder of one "
        "that was built with TREADLE_GPU={}",
        cuda ? "CUDA" : "HIP", name, *chosen, folder_variable, cuda ? "cuda" : "hip");
  }
  fail<UnsupportedError>(
      "this build of Treadle has no {} backend ({}); install it again on a machine with the GPU "
      "and {}, or with TREADLE_GPU={}, or name the library's folder in {}",
      cuda ? "CUDA" : "HIP", name, cuda ? "nvcc" : "hipcc", cuda ? "cuda" : "hip", folder_variable);
}

const Library* load(Device::Kind kind) {
  try {
    Driver* driver = open(kind);
    return new Library{driver, std::min(driver->device_count(), max_devices)};
  } catch (const Error& error) {
    return new Library{.failure = error.what()};
  }
}

const Library& library_of(Device::Kind kind) {
  if (kind == Device::Kind::cuda) {
    static const Library* const cuda = load(kind);
    return *cuda;
  }
  static const Library* const hip = load(kind);
  return *hip;
}

}  // namespace

Driver& driver_of(Device device) {
  if (device.is_cpu()) fail<ArgumentError>("this needs a GPU, not the device cpu");
  const Library& library = library_of(device.kind);
  if (library.driver == nullptr) {
    fail<UnsupportedError>("device {} is not available: {}", to_string(device), library.failure);
  }
  if (library.is_inherited()) {
    fail<UnsupportedError>(
        "device {} can't be used in a process that was forked after a GPU was used or listed; "
        "start the process anew, as with multiprocessing's \"spawn\"",
        to_string(device));
  }
  if (device.index < 0 || device.index >= library.device_count) {
    fail<UnsupportedError>("device {} is not available: the last is {}", to_string(device),
                           to_string(Device{device.kind, library.device_count - 1}));
  }
  return *library.driver;
}

int device_count(Device::Kind kind) {
  const Library& library = library_of(kind);
  return library.is_inherited() ? 0 : library.device_count;
}

bool is_present(Device::Kind kind) {
  std::error_code ignored;
  const fs::path folder = platform::environment_variable("TREADLE_DEVICE_FILES").value_or("/dev");
  return fs::exists(folder / (kind == Device::Kind::cuda ? "nvidiactl" : "kfd"), ignored);
}

}  // namespace treadle::gpu
