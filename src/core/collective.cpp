#include "core/collective.h"

#include "core/errors.h"
#include "core/platform/environment.h"
#include "core/platform/shared_library.h"

namespace treadle {
namespace {

Collective& open() {
  constexpr const char* name = "libtreadle_mpi.so";
  for (const auto& folder : platform::library_folders()) {
    std::error_code ignored;
    if (!std::filesystem::exists(folder / name, ignored)) continue;
    const platform::SharedLibrary library(folder / name);
    auto* entry = reinterpret_cast<OpenCollective*>(library.find(open_collective_symbol));
    if (entry == nullptr) fail<UnsupportedError>("{} can't be loaded: {}", name, library.failure());
    Collective* opened = entry();
    if (opened == nullptr) fail<UnsupportedError>("this MPI lacks MPI_THREAD_SERIALIZED");
    return *opened;
  }
  fail<UnsupportedError>(
      "tensor parallelism needs {}; install MPI, such as Debian's libopenmpi-dev, and then build "
      "Treadle again",
      name);
}

}  // namespace

Collective& world() {
  static Collective& opened = open();
  return opened;
}

}  // namespace treadle
