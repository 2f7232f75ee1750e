#include "core/gpu/staging.h"

#include <algorithm>
#include <cstring>

#include "core/arithmetic.h"

namespace treadle::gpu {

std::span<std::byte> Staging::take(int64_t bytes) {
  bytes = std::min(bytes, buffer_bytes);
  if (used_ + bytes > buffer_bytes) {
    Buffer& full = buffers_[current_];
    if (full.left == nullptr) full.left = driver_.create_event(false);
    driver_.record(full.left, stream_);
    if (const Buffer& next = buffers_[1 - current_]; next.left != nullptr)
      driver_.synchronize(next.left);
    current_ = 1 - current_;
    used_ = 0;
  }
  Buffer& buffer = buffers_[current_];
  if (buffer.memory == nullptr) buffer.memory = driver_.allocate_pinned(buffer_bytes);
  const std::span room(buffer.memory + used_, bytes);
  used_ += round_up(bytes, 256);
  return room;
}

void Staging::upload(std::byte* to, const std::byte* from, int64_t bytes) {
  for (int64_t done = 0; done < bytes;) {
    const std::span room = take(bytes - done);
    std::memcpy(room.data(), from + done, room.size());
    driver_.copy(stream_, to + done, room.data(), std::ssize(room));
    done += std::ssize(room);
  }
}

void Staging::download(std::byte* to, const std::byte* from, int64_t bytes) {
  for (int64_t done = 0; done < bytes;) {
    const std::span room = take(bytes - done);
    driver_.copy(stream_, room.data(), from + done, std::ssize(room));
    driver_.synchronize(stream_);
    used_ = 0;
    std::memcpy(to + done, room.data(), room.size());
    done += std::ssize(room);
  }
}

}  // namespace treadle::gpu
