// Streams and events, as programs see them.

#include <utility>

#include "core/errors.h"
#include "core/gpu/state.h"
#include "treadle/device.h"

namespace treadle::gpu {

struct EventState {
  // Marks the end of the queue's work so far.
  EventState(const Queue& queue, bool timed)
      : device(queue.stream().device), handle(device.driver.create_event(timed)) {
    device.flush();
    device.driver.record(handle, queue.stream().handle);
  }
  EventState(const EventState&) = delete;
  EventState& operator=(const EventState&) = delete;
  ~EventState() {
    if (!device.is_inherited()) device.driver.destroy(handle);
  }

  Driver& driver() const { return DeviceState::of(device.device).driver; }

  DeviceState& device;
  EventHandle handle;
};

void make_wait(Device device, StreamHandle foreign) {
  const Queue queue(device);
  queue.driver().wait(foreign, EventState(queue, false).handle);
}

namespace {

std::shared_ptr<StreamState> take_stream(Device device) {
  const Queue queue(device);
  DeviceState& state = queue.stream().device;
  const auto held = [](StreamState& stream) {
    return std::shared_ptr<StreamState>(&stream, [](StreamState* idle) { idle->taken = false; });
  };
  for (StreamState& stream : state.streams) {
    if (!stream.taken.exchange(true)) return held(stream);
  }
  return held(state.streams.emplace_back(state, state.driver.create_stream()));
}

// Of a stream that is never handed on to a new Stream.
std::shared_ptr<StreamState> lasting(StreamState& stream) {
  return {&stream, [](StreamState* /*kept*/) {}};
}

// The streams that scopes have chosen, the innermost last.
thread_local std::vector<std::shared_ptr<StreamState>> scoped;

}  // namespace

bool Event::done() const {
  return state_->driver().done(state_->handle);
}

void Event::synchronize() const {
  state_->driver().synchronize(state_->handle);
}

double Event::seconds_since(const Event& earlier) const {
  if (&earlier.state_->device != &state_->device) {
    fail<ArgumentError>("seconds_since: the events are of {} and of {}",
                        to_string(earlier.state_->device.device), to_string(state_->device.device));
  }
  earlier.synchronize();
  synchronize();
  return state_->driver().seconds_between(earlier.state_->handle, state_->handle);
}

Stream::Stream(Device device) : state_(take_stream(device)) {}

Stream Stream::current(Device device) {
  StreamState* current = &Queue(device).stream();
  for (const auto& stream : scoped) {
    if (stream.get() == current) return Stream(stream);
  }
  return Stream(lasting(*current));
}

Stream Stream::adopt(Device device, void* handle) {
  // This stands for a different stream in each thread. They all keep in step with the default one.
  constexpr uintptr_t per_thread = 2;
  if (reinterpret_cast<uintptr_t>(handle) == per_thread) handle = nullptr;
  const Queue queue(device);
  DeviceState& state = queue.stream().device;
  for (StreamState& stream : state.streams) {
    if (stream.handle == handle) return Stream(lasting(stream));
  }
  return Stream(lasting(state.streams.emplace_back(state, static_cast<StreamHandle>(handle))));
}

Device Stream::device() const {
  return state_->device.device;
}

Event Stream::record() const {
  const StreamScope scope(*this);
  return Event(std::make_shared<EventState>(Queue(device()), true));
}

void Stream::wait(const Event& event) const {
  if (event.state_->device.device.kind != device().kind) return event.synchronize();
  const Queue queue(device());
  state_->device.flush();
  queue.driver().wait(state_->handle, event.state_->handle);
}

void Stream::synchronize() const {
  record().synchronize();
}

void* Stream::handle() const {
  return state_->handle;
}

StreamScope::StreamScope(const Stream& stream) : chosen_(stream.state_) {
  scoped.push_back(chosen_);
  previous_ = std::exchange(chosen_->device.chosen_stream(), chosen_.get());
}

StreamScope::~StreamScope() {
  chosen_->device.chosen_stream() = previous_;
  scoped.pop_back();
}

}  // namespace treadle::gpu
