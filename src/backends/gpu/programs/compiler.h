#pragma once

// Decides which programs are worth compiling for a device, and keeps their kernels.

#include <mutex>
#include <string>
#include <unordered_map>

#include "backends/gpu/programs/layout.h"

namespace treadle::gpu::programs {

enum class Occasion : uint8_t { eager_run, binding, bound_run };

class Compiler {
 public:
  explicit Compiler(Device device) : device_(device) {}

  // Null if the layout is to be interpreted. It may compile, so make the op's Queue afterwards.
  Kernel kernel_for(const Layout& layout, Occasion occasion);

 private:
  struct Entry {
    int64_t work = 0;    // that was interpreted
    bool tried = false;  // then it stays for ever, and other threads interpret until it is loaded
    Kernel kernel = nullptr;
  };

  Device device_;
  std::mutex mutex_;
  std::unordered_map<std::string, Entry> entries_;  // by structure
  size_t tried_ = 0;
};

}  // namespace treadle::gpu::programs
