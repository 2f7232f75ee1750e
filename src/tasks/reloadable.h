#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "core/errors.h"
#include "core/platform/fork.h"
#include "treadle/device.h"
#include "treadle/options.h"

namespace treadle {

// Guards every Reloadable's pointer.
inline std::mutex& reloading_mutex() {
  static auto* const mutex = [] {
    auto* made = new std::mutex;
    platform::hold_across_fork(*made);
    return made;
  }();
  return *mutex;
}

// A Runtime, or a class derived from one, that can be dropped and loaded again. Each call holds on
// to what `get` gave it, so it may outlast an unloading.
template <class Loaded>
class Reloadable {
 public:
  Reloadable(std::string name, ModelOptions options)
      : name_(std::move(name)), options_(std::move(options)) {
    reload();
  }

  bool is_loaded() const { return current() != nullptr; }

  std::shared_ptr<Loaded> get() const {
    std::shared_ptr<Loaded> loaded = current();
    if (!loaded) fail<ArgumentError>("{} has been unloaded; call reload() first", name_);
    return loaded;
  }

  void unload() {
    std::shared_ptr<Loaded> last = replace(nullptr);
    if (!last) return;
    const Device device = last->model.device;
    last.reset();
    release_cached_memory(device);
  }

  void reload() {
    if (!is_loaded()) replace(std::make_shared<Loaded>(name_, options_));
  }

 private:
  std::shared_ptr<Loaded> current() const {
    const std::lock_guard lock(reloading_mutex());
    return loaded_;
  }

  std::shared_ptr<Loaded> replace(std::shared_ptr<Loaded> loaded) {
    const std::lock_guard lock(reloading_mutex());
    return std::exchange(loaded_, std::move(loaded));
  }

  std::string name_;
  ModelOptions options_;
  std::shared_ptr<Loaded> loaded_;
};

}  // namespace treadle
