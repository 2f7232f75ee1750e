#include "core/gpu/graphs.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/arithmetic.h"

namespace treadle::gpu {
namespace {

// Fewer commands start sooner one by one.
constexpr int least_commands = 4;
// Building a graph costs about as much as several rounds of launches.
constexpr int sightings_to_build = 3;
// After a build or an update that the runtime refused, as it may the next.
constexpr int sightings_to_retry = 64;
constexpr size_t max_entries = 256;

bool same_launch(const KernelLaunch& left, const KernelLaunch& right) {
  return left.blocks_x == right.blocks_x && left.blocks_y == right.blocks_y &&
         left.blocks_z == right.blocks_z && left.threads == right.threads &&
         left.shared_bytes == right.shared_bytes &&
         std::memcmp(left.args, right.args, left.args_bytes) == 0;
}

// The launches to update to turn one list into the other, or `limit` if that takes no fewer.
int distance(const CommandList& from, const CommandList& to, int limit) {
  if (from.size() != to.size()) return limit;
  int count = 0;
  for (int index = 0; index < to.size() && count < limit; ++index) {
    const Command left = from[index];
    const Command right = to[index];
    if (left.launch.kernel != right.launch.kernel) return limit;
    if (left.product == nullptr) {
      count += same_launch(left.launch, right.launch) ? 0 : 1;
    } else if (*left.product != *right.product) {
      return limit;
    }
  }
  return count;
}

}  // namespace

void CommandList::add(const Command& command) {
  if (command.launch.kernel == nullptr) {
    products_.push_back(*command.product);
    entries_.push_back({{}, products_.size() - 1});
    return;
  }
  const size_t place = args_.size();
  args_.resize(place + divide_up(command.launch.args_bytes, sizeof(Unit)));
  std::memcpy(&args_[place], command.launch.args, command.launch.args_bytes);
  entries_.push_back({command.launch, place});
}

void CommandList::clear() {
  entries_.clear();
  args_.clear();
  products_.clear();
}

Command CommandList::operator[](int index) const {
  auto [launch, place] = entries_[index];
  if (launch.kernel == nullptr) return {.product = &products_[place]};
  launch.args = &args_[place];
  return {launch};
}

void GraphCache::submit(const CommandList& commands) {
  if (commands.size() >= least_commands) {
    Entry& entry = entry_like(commands);
    if (bring_up_to_date(entry, commands)) {
      driver_.replay(stream_, entry.graph);
      counts_.replayed += commands.size();
      return;
    }
  }
  for (int index = 0; index < commands.size(); ++index) driver_.submit(stream_, commands[index]);
  counts_.submitted += commands.size();
}

void GraphCache::clear() {
  for (Entry& entry : entries_) drop_graph(entry);
  entries_.clear();
}

// The nearest in which at most a quarter of the launches differ, or else a new one.
GraphCache::Entry& GraphCache::entry_like(const CommandList& commands) {
  auto nearest = entries_.end();
  int least = commands.size() / 4 + 1;
  for (auto entry = entries_.begin(); entry != entries_.end() && least > 0; ++entry) {
    const int count = distance(entry->commands, commands, least);
    if (count < least) nearest = entry;
    least = count;
  }
  if (nearest != entries_.end()) {
    entries_.splice(entries_.begin(), entries_, nearest);
    return entries_.front();
  }
  if (entries_.size() == max_entries) {
    drop_graph(entries_.back());
    entries_.pop_back();
  }
  return entries_.emplace_front();
}

// Returns whether the entry now has a graph of `commands`.
bool GraphCache::bring_up_to_date(Entry& entry, const CommandList& commands) {
  // An exception must not leave a graph that differs from its entry's commands.
  Entry stale = std::exchange(entry, {});
  try {
    for (int index = 0; stale.graph != nullptr && index < commands.size(); ++index) {
      const KernelLaunch launch = commands[index].launch;
      if (launch.kernel == nullptr || same_launch(stale.commands[index].launch, launch)) continue;
      if (driver_.update_graph(stale.graph, index, launch)) {
        ++counts_.graph_updates;
      } else {
        drop_graph(stale);
        stale.sightings = sightings_to_build - sightings_to_retry;
      }
    }
    stale.commands = commands;
  } catch (...) {
    drop_graph(stale);
    throw;
  }
  entry = std::move(stale);
  if (entry.sightings < sightings_to_build && ++entry.sightings == sightings_to_build) {
    std::vector<Command> list(commands.size());
    for (int index = 0; index < commands.size(); ++index) list[index] = commands[index];
    entry.graph = driver_.build_graph(stream_, list);
    if (entry.graph == nullptr) {
      entry.sightings = sightings_to_build - sightings_to_retry;
    } else {
      ++counts_.graphs_built;
    }
  }
  return entry.graph != nullptr;
}

void GraphCache::drop_graph(Entry& entry) {
  if (entry.graph != nullptr) driver_.destroy(std::exchange(entry.graph, nullptr));
}

}  // namespace treadle::gpu
