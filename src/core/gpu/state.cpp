#include "core/gpu/state.h"

#include "core/gpu/library.h"
#include "treadle/error.h"

namespace treadle::gpu {
namespace {

template <class T>
using ForEachDevice = std::array<T, size_t{2} * max_devices>;

int place_of(Device device) {
  return (device.kind == Device::Kind::hip ? max_devices : 0) + device.index;
}

}  // namespace

StreamState::StreamState(DeviceState& owner, StreamHandle given)
    : device(owner),
      handle(given),
      pools{CachingAllocator(owner.memory), CachingAllocator(owner.memory),
            CachingAllocator(owner.memory)},
      staging(owner.driver, handle),
      graphs(owner.driver, handle, owner.counts) {}

DeviceState::DeviceState(Device own)
    : device(own), driver(driver_of(own)), facts(driver.facts(own.index)), memory(*this) {}

DeviceState& DeviceState::of(Device device) {
  driver_of(device);
  static ForEachDevice<std::atomic<DeviceState*>> states{};
  std::atomic<DeviceState*>& state = states[place_of(device)];
  DeviceState* found = state;
  if (found != nullptr) return *found;
  auto made = std::make_unique<DeviceState>(device);
  return state.compare_exchange_strong(found, made.get()) ? *made.release() : *found;
}

StreamState*& DeviceState::chosen_stream() const {
  thread_local ForEachDevice<StreamState*> chosen{};
  return chosen[place_of(device)];
}

void DeviceState::flush() {
  if (gathered.size() == 0) return;
  try {
    gathering->graphs.submit(gathered);
  } catch (const OutOfMemoryError&) {
    // A trim can't save the remaining commands, since they may use blocks that are free by now.
    memory.note_shortage();
    gathered.clear();
    throw;
  } catch (...) {
    gathered.clear();
    throw;
  }
  gathered.clear();
}

}  // namespace treadle::gpu
