#include "core/transfer.h"

#include <algorithm>
#include <cstring>

#include "core/gpu/queue.h"
#include "core/storage.h"

namespace treadle {
namespace {

// Between two GPUs, which may be of different makers, the bytes pass through the host.
void relay(Place<std::byte> to, Place<const std::byte> from, int64_t bytes) {
  const auto room = Storage::allocate(std::min(bytes, int64_t{16} << 20));
  for (int64_t done = 0; done < bytes; done += room->bytes()) {
    const int64_t count = std::min(room->bytes(), bytes - done);
    gpu::Queue(from.device).download(room->data(), from.address + done, count);
    gpu::Queue(to.device).upload(to.address + done, room->data(), count);
  }
}

}  // namespace

void copy_memory(Place<std::byte> to, Place<const std::byte> from, int64_t bytes) {
  if (bytes == 0) return;
  if (to.device.is_cpu() && from.device.is_cpu()) {
    std::memcpy(to.address, from.address, bytes);
  } else if (to.device.is_cpu()) {
    gpu::Queue(from.device).download(to.address, from.address, bytes);
  } else if (from.device.is_cpu()) {
    gpu::Queue(to.device).upload(to.address, from.address, bytes);
  } else if (to.device == from.device) {
    gpu::Queue(to.device).copy(to.address, from.address, bytes);
  } else {
    relay(to, from, bytes);
  }
}

void zero_memory(Place<std::byte> place, int64_t bytes) {
  if (place.device.is_cpu()) {
    std::memset(place.address, 0, bytes);
  } else {
    gpu::Queue(place.device).zero(place.address, bytes);
  }
}

}  // namespace treadle
