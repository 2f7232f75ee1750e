#include "tasks/monitors.h"

#include <cmath>

#include "treadle/error.h"

namespace treadle {

void fail_as_cancelled() {
  throw CancelledError("the call was cancelled");
}

void check_cancelled(const Monitor& monitor) {
  if (monitor.cancelled && monitor.cancelled()) fail_as_cancelled();
}

Monitor throwing(const Monitor& monitor) {
  const auto check = [&monitor] {
    check_cancelled(monitor);
    return false;
  };
  return {check, monitor.progress};
}

Monitor counting_inputs(const Monitor& monitor, size_t inputs) {
  if (!monitor.progress) return monitor;
  const auto count = static_cast<double>(inputs);
  return {monitor.cancelled, [&monitor, count](double done, double total) {
            monitor.progress(std::floor(done * count / total), count);
          }};
}

Monitor as_share(const Monitor& monitor, size_t before, size_t total) {
  if (!monitor.progress) return monitor;
  return {monitor.cancelled, [&monitor, before, total](double done, double /*own_total*/) {
            monitor.progress(static_cast<double>(before) + done, static_cast<double>(total));
          }};
}

}  // namespace treadle
