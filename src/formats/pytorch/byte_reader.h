#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "core/errors.h"

namespace treadle::pytorch {

// Reads little-endian fields in order. Going past the end is a FormatError that starts with
// `subject`.
class ByteReader {
 public:
  ByteReader(std::string_view bytes, std::string subject)
      : rest_(bytes), subject_(std::move(subject)) {}

  std::string_view rest() const { return rest_; }

  std::string_view take(uint64_t count) {
    if (count > rest_.size()) {
      fail<FormatError>("{} needs {} more bytes but has {}; the download may be incomplete",
                        subject_, count, rest_.size());
    }
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  // Unsigned, of at most 8 bytes.
  uint64_t number(size_t width) {
    uint64_t value = 0;
    std::memcpy(&value, take(width).data(), width);
    return value;
  }

 private:
  std::string_view rest_;
  std::string subject_;
};

}  // namespace treadle::pytorch
