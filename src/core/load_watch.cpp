#include "core/load_watch.h"

#include <algorithm>
#include <utility>

#include "treadle/error.h"

namespace treadle {
namespace {

thread_local LoadWatch* current = nullptr;

}  // namespace

LoadWatch::LoadWatch(const Monitor& monitor)
    : monitor_(monitor), outer_(std::exchange(current, this)) {}

LoadWatch::~LoadWatch() {
  current = outer_;
}

void LoadWatch::poll() {
  count(0);
}

void LoadWatch::expect(int64_t elements) {
  if (current != nullptr && current->total_ == 0) current->total_ = elements;
  poll();
}

void LoadWatch::count(int64_t elements) {
  if (current == nullptr) return;
  LoadWatch& watch = *current;
  const int64_t before = watch.done_;
  watch.done_ = std::min(before + elements, watch.total_);

  // What the monitor's own functions load is not this watch's concern.
  const Monitor none;
  const LoadWatch inner(none);
  const auto& [cancelled, progress] = watch.monitor_;
  if (progress && watch.done_ > before) {
    progress(static_cast<double>(watch.done_), static_cast<double>(watch.total_));
  }
  if (cancelled && cancelled()) throw CancelledError("the call was cancelled");
}

void LoadWatch::finish() {
  if (current != nullptr) count(current->total_);
}

}  // namespace treadle
