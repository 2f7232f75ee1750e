#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace treadle::pytorch {

inline constexpr uint64_t max_zip_members = uint64_t{1} << 17;

struct ZipMember {
  std::string_view bytes;  // as they lie in the archive
  uint32_t checksum = 0;
  bool plain = true;  // neither compressed nor encrypted
};

using ZipMembers = std::map<std::string_view, ZipMember>;

// The members of a zip or zip64 archive by name, as views of `archive`. `origin` starts an error.
ZipMembers list_zip(std::string_view archive, const std::string& origin);

}  // namespace treadle::pytorch
