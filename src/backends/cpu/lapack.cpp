#include "backends/cpu/lapack.h"

#include <mutex>
#include <string>

#include "core/errors.h"
#include "core/platform/environment.h"
#include "core/platform/fork.h"
#include "core/platform/shared_library.h"

namespace treadle::cpu {
namespace {

using platform::SharedLibrary;

constexpr const char* advice =
    "install OpenBLAS (Debian's libopenblas0, or conda-forge's libopenblas), or set "
    "TREADLE_LAPACK to the path of a LAPACK library";

SharedLibrary first_that_loads() {
  if (const auto chosen = platform::environment_variable("TREADLE_LAPACK")) {
    return SharedLibrary(*chosen);
  }
  // A wheel's own, which its run path leads to.
  if (SharedLibrary carried("libtreadle_lapack.so"); carried.failure().empty()) return carried;
#if defined(TREADLE_FOUND_LAPACK)
  if (SharedLibrary found(TREADLE_FOUND_LAPACK); found.failure().empty()) return found;
#endif
  if (SharedLibrary usual("libopenblas.so.0"); usual.failure().empty()) return usual;
  return SharedLibrary("liblapack.so.3");
}

class Library {
 public:
  // Never destroyed: other threads may still be running when the process exits.
  static Library& instance() {
    static auto* const library = new Library;
    return *library;
  }

  template <class Function>
  void find(Function& function, const std::string& symbol) const {
    function = reinterpret_cast<Function>(library_.find(symbol));
  }

  void enter() {
    const std::lock_guard lock(mutex_);
    if (get_threads_ == nullptr || set_threads_ == nullptr || users_++ > 0) return;
    threads_before_ = get_threads_();
    set_threads_(1);
  }

  void leave() {
    const std::lock_guard lock(mutex_);
    if (users_ > 0 && --users_ == 0) set_threads_(threads_before_);
  }

 private:
  Library() {
    if (!library_.failure().empty()) {
      fail<UnsupportedError>("linear algebra needs LAPACK, but {}; {}", library_.failure(), advice);
    }
    find(get_threads_, "openblas_get_num_threads");
    find(set_threads_, "openblas_set_num_threads");
    platform::hold_across_fork(mutex_);
  }

  SharedLibrary library_ = first_that_loads();
  int (*get_threads_)() = nullptr;
  void (*set_threads_)(int) = nullptr;
  std::mutex mutex_;
  int users_ = 0;
  int threads_before_ = 1;
};

}  // namespace

template <class T>
const Lapack<T>& Lapack<T>::routines() {
  static const Lapack found = [] {
    const auto find = [](auto& routine, const char* name) {
      const std::string symbol = fmt::format("{}{}_", sizeof(T) == sizeof(float) ? 's' : 'd', name);
      Library::instance().find(routine, symbol);
      if (routine != nullptr) return;
      fail<UnsupportedError>("the library taken for LAPACK has no {}; {}", symbol, advice);
    };
    Lapack lapack{};
    find(lapack.getrf, "getrf");
    find(lapack.getrs, "getrs");
    find(lapack.trtrs, "trtrs");
    find(lapack.potrf, "potrf");
    find(lapack.geqrf, "geqrf");
    find(lapack.orgqr, "orgqr");
    find(lapack.syevd, "syevd");
    find(lapack.gesdd, "gesdd");
    return lapack;
  }();
  return found;
}

template struct Lapack<float>;
template struct Lapack<double>;

SerialLapack::SerialLapack() {
  Library::instance().enter();
}

SerialLapack::~SerialLapack() {
  Library::instance().leave();
}

}  // namespace treadle::cpu
