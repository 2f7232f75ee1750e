#include "core/storage.h"

#include "core/allocator.h"
#include "core/errors.h"

namespace treadle {
namespace {

class HostStorage final : public Storage {
 public:
  explicit HostStorage(int64_t bytes) : Storage(host_allocator().allocate(bytes), bytes, {}) {}
  ~HostStorage() override { host_allocator().release(data()); }
};

}  // namespace

std::shared_ptr<Storage> Storage::allocate(int64_t bytes, Device device) {
  if (device.kind != Device::Kind::cpu) {
    fail<UnsupportedError>("cannot allocate on {}: this build has no backend for it",
                           to_string(device));
  }
  return std::make_shared<HostStorage>(bytes);
}

}  // namespace treadle
