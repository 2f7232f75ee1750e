// Devices, streams and events.

#include "arrays.h"
#include "bindings.h"
#include "core/errors.h"
#include "treadle/device.h"

namespace treadle::python {
namespace {

using gpu::Event;
using gpu::Stream;
using gpu::StreamScope;

// A `with` block that the thread is in. One that outlives its thread is never freed.
struct Block {
  void* handle;
  StreamScope scope;
  Block* outer;
};

thread_local Block* innermost = nullptr;

void enter(const Stream& stream) {
  innermost = new Block{stream.handle(), StreamScope(stream), innermost};
}

void leave(const Stream& stream) {
  if (innermost == nullptr || innermost->handle != stream.handle()) {
    fail<ArgumentError>(
        "a stream's `with` block must end on its own thread, and after those inside it; don't "
        "yield or await in one");
  }
  delete std::exchange(innermost, innermost->outer);
}

void bind_events(nb::module_& module) {
  const nb::class_<Event> type(module, "Event", "A point in a stream's work; see Stream.record.");
  define(type, "done(self)", "Whether the work before it is done.",
         [](const Event& self) { return without_gil([&] { return self.done(); }); });
  define(type, "synchronize(self)", "Waits for the work before it.",
         [](const Event& self) { without_gil([&] { self.synchronize(); }); });
  define(type, "seconds_since(self, earlier)", "Waits for both, which must be of one device.",
         [](const Event& self, const Event& earlier) {
           return without_gil([&] { return self.seconds_since(earlier); });
         });
}

void bind_streams(nb::module_& module) {
  const nb::class_<Stream> type(module, "Stream");
  define(module, "new_stream(device)", "",
         [](Device device) { return without_gil([&] { return Stream(device); }); });
  define(module, "current_stream(device)", "",
         [](Device device) { return without_gil([&] { return Stream::current(device); }); });
  define(module, "adopt_stream(device, handle)", "", [](Device device, uintptr_t handle) {
    return without_gil([&] { return Stream::adopt(device, reinterpret_cast<void*>(handle)); });
  });
  define(type, "device(self)", "", [](const Stream& self) { return self.device(); });
  define(type, "handle(self)", "",
         [](const Stream& self) { return reinterpret_cast<uintptr_t>(self.handle()); });
  define(type, "record(self)", "",
         [](const Stream& self) { return without_gil([&] { return self.record(); }); });
  define(type, "wait(self, event)", "",
         [](const Stream& self, const Event& event) { without_gil([&] { self.wait(event); }); });
  define(type, "enter(self)", "", enter);
  define(type, "leave(self)", "", leave);
}

}  // namespace

void bind_devices(nb::module_ module) {
  define(module, "synchronize(device)", "Waits for all the work that has been queued on a device.",
         [](Device device) { synchronize(device); });
  define(module, "release_cached_memory(device='cpu')",
         "Gives back what it can of the memory that is kept for reuse.", release_cached_memory);
  define(module, "memory_usage(device)", "The bytes in use, and those reserved.",
         [](Device device) {
           const MemoryUsage usage = memory_usage(device);
           return Shape{usage.in_use, usage.reserved};
         });
  bind_events(module);
  bind_streams(module);
}

}  // namespace treadle::python
