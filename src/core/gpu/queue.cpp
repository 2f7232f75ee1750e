#include "core/gpu/queue.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/errors.h"
#include "core/gpu/state.h"
#include "core/gpu/warnings.h"

namespace treadle::gpu {
namespace {

// A step is cut into graphs of growing size, so that the GPU starts on one while the host gathers
// the next.
constexpr int first_graph_commands = 24;
constexpr int max_graph_commands = 1536;
// How far back an equal table is looked for.
constexpr size_t compared_tables = 8;

void add(StreamState& stream, const Command& command) {
  DeviceState& device = stream.device;
  if (device.gathering != &stream) {
    device.memory.with_room([&] { device.driver.submit(stream.handle, command); });
    ++device.counts.submitted;
    return;
  }
  device.gathered.add(command);
  if (device.gathered.size() < device.gather_limit) return;
  device.gather_limit = std::min(4 * device.gather_limit, max_graph_commands);
  device.flush();
}

void gather(Device device, FunctionRef<void()> work) {
  const Queue queue(device);
  DeviceState& state = queue.stream().device;
  if (state.gathering != nullptr) return work();
  struct Gathering {
    DeviceState& state;
    ~Gathering() { state.gathering = nullptr; }
  } const until_the_end{state};
  state.gathering = &queue.stream();
  state.gather_limit = first_graph_commands;
  try {
    work();
  } catch (...) {
    state.flush();  // the ops before the failed one have happened, as they have on a CPU
    throw;
  }
  state.flush();
}

std::byte* bytes_at(void* address) {
  return static_cast<std::byte*>(address);
}

const std::byte* bytes_at(const void* address) {
  return static_cast<const std::byte*>(address);
}

}  // namespace

Queue::Queue(Device device) {
  DeviceState& state = DeviceState::of(device);
  std::unique_lock lock(state.mutex);
  selected_before_ = state.driver.select(device.index);
  if (state.streams.empty()) state.streams.emplace_back(state, state.driver.create_stream());
  stream_ = state.chosen_stream() != nullptr ? state.chosen_stream() : &state.streams.front();
  if (state.gathering != stream_) state.flush();
  for (StreamState& other : state.streams) {
    if (&other != stream_) ++other.foreign_uses;
  }
  ++stream_->open_queues;
  lock.release();
}

Queue::~Queue() {
  DeviceState& state = stream_->device;
  const std::lock_guard lock(state.mutex, std::adopt_lock);
  held_.clear();
  if (--stream_->open_queues == 0) stream_->tables_in_use = 0;
  try {
    if (selected_before_ != state.device.index) state.driver.select(selected_before_);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the other device has failed, not this
  }
}

Device Queue::device() const {
  return stream_->device.device;
}

const DeviceFacts& Queue::facts() const {
  return stream_->device.facts;
}

Driver& Queue::driver() const {
  return stream_->device.driver;
}

Kernel Queue::find_kernel(const char* name, int variant, int args_bytes) {
  Kernel& kernel = stream_->device.kernels[{name, variant}];
  if (kernel != nullptr) return kernel;
  stream_->device.memory.with_room(
      [&] { kernel = driver().find_kernel(name, variant, args_bytes); });
  return kernel;
}

void Queue::launch(Kernel kernel, const void* args, int args_bytes, const Launch& how) {
  const auto [x, y, z] = how.blocks;
  if (x == 0 || y == 0 || z == 0) return;
  if (x > INT32_MAX || x * how.threads > UINT32_MAX || std::max(y, z) > UINT16_MAX ||
      how.shared_bytes > facts().max_shared_bytes) {
    fail<UnsupportedError>(
        "the tensors are too large for {}: a kernel would need {} × {} × {} blocks of {} threads, "
        "with {} bytes of shared memory each",
        to_string(device()), x, y, z, how.threads, how.shared_bytes);
  }
  add(*stream_,
      {{kernel, static_cast<uint32_t>(x), static_cast<uint32_t>(y), static_cast<uint32_t>(z),
        how.threads, static_cast<int32_t>(how.shared_bytes), args_bytes, args}});
}

void Queue::multiply(const LibraryProduct& product) {
  add(*stream_, {.product = &product});
}

// The copy goes ahead of the gathered commands, none of which reads this table.
const std::byte* Queue::table_of(std::span<const std::byte> bytes) {
  if (bytes.empty()) return nullptr;
  auto& tables = stream_->tables;
  size_t& count = stream_->tables_in_use;
  const auto holds_them = [&](const StreamState::Table& table) {
    return table.contents.size() == bytes.size() &&
           std::memcmp(table.contents.data(), bytes.data(), bytes.size()) == 0;
  };
  for (size_t index = count - std::min(count, compared_tables); index < count; ++index) {
    if (holds_them(tables[index])) return tables[index].storage->data();
  }
  if (count == tables.size()) tables.emplace_back();
  StreamState::Table& table = tables[count];
  if (!holds_them(table)) {
    table.contents.clear();
    DeviceState& state = stream_->device;
    const bool exact = state.memory.is_exact();
    if (exact || table.storage == nullptr || table.storage->bytes() < std::ssize(bytes)) {
      const size_t room =
          exact ? bytes.size() : std::bit_ceil(std::max<size_t>(bytes.size(), 4096));
      table.storage = state.memory.allocate(static_cast<int64_t>(room), *stream_, Pool::tables);
    }
    stream_->staging.upload(table.storage->data(), bytes.data(), std::ssize(bytes));
    state.counts.uploaded_bytes += std::ssize(bytes);
    table.contents.assign(bytes.begin(), bytes.end());
  }
  ++count;
  return table.storage->data();
}

std::shared_ptr<Storage> Queue::storage_of(int64_t bytes) {
  DeviceState& state = stream_->device;
  return state.memory.allocate(bytes, *stream_,
                               state.gathering == stream_ ? Pool::graphs : Pool::general);
}

std::byte* Queue::scratch_of(int64_t bytes) {
  return held_.emplace_back(storage_of(bytes))->data();
}

uint32_t* Queue::counters() {
  if (stream_->counters == nullptr) {
    auto fresh = stream_->device.memory.allocate(counter_count * int64_t{sizeof(uint32_t)},
                                                 *stream_, Pool::general);
    zero(fresh->data(), fresh->bytes());
    stream_->counters = std::move(fresh);
  }
  return reinterpret_cast<uint32_t*>(stream_->counters->data());
}

void Queue::upload(void* to, const void* from, int64_t bytes) {
  stream_->device.flush();
  stream_->staging.upload(bytes_at(to), bytes_at(from), bytes);
  stream_->device.counts.uploaded_bytes += bytes;
}

void Queue::download(void* to, const void* from, int64_t bytes) {
  stream_->device.flush();
  stream_->staging.download(bytes_at(to), bytes_at(from), bytes);
  stream_->device.counts.downloaded_bytes += bytes;
}

void Queue::copy(void* to, const void* from, int64_t bytes) {
  stream_->device.flush();
  if (bytes > 0) driver().copy(stream_->handle, bytes_at(to), bytes_at(from), bytes);
}

void Queue::zero(void* memory, int64_t bytes) {
  stream_->device.flush();
  if (bytes > 0) driver().zero(stream_->handle, bytes_at(memory), bytes);
}

const DeviceFacts& facts_of(Device device) {
  return DeviceState::of(device).facts;
}

std::shared_ptr<Storage> allocate(int64_t bytes, Device device) {
  return Queue(device).storage_of(bytes);
}

void as_graph(Device device, FunctionRef<void()> work) {
  if (device.is_cpu()) return work();
  hold_warnings([&] { gather(device, work); });
}

Counts counts_of(Device device) {
  return Queue(device).stream().device.counts;
}

}  // namespace treadle::gpu
