#include "treadle/permissions.h"

#include <atomic>

namespace treadle {
namespace {

constinit std::atomic<Permissions> current;

}  // namespace

Permissions set_permissions(Permissions permissions) {
  return current.exchange(permissions);
}

Permissions permissions() {
  return current;
}

}  // namespace treadle
