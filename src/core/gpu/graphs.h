#pragma once

// Graphs are found, not declared. The code that launches runs every time, and its commands are
// compared with earlier ones, so a replay can never use a stale address or size.

#include <list>
#include <vector>

#include "core/gpu/driver.h"
#include "core/gpu/queue.h"

namespace treadle::gpu {

// Commands, with copies of what they point to.
class CommandList {
 public:
  void add(const Command& command);
  void clear();

  int size() const { return static_cast<int>(entries_.size()); }
  // It lasts until the list changes.
  Command operator[](int index) const;

 private:
  struct Entry {
    KernelLaunch launch;
    size_t place = 0;  // in `args_`, or else in `products_`
  };
  struct alignas(16) Unit {
    std::byte bytes[16];
  };

  std::vector<Entry> entries_;
  std::vector<Unit> args_;
  std::vector<LibraryProduct> products_;
};

// One stream's graphs.
class GraphCache {
 public:
  GraphCache(Driver& driver, StreamHandle stream, Counts& counts)
      : driver_(driver), stream_(stream), counts_(counts) {}

  // As a graph if lists like it have come before, and else one by one.
  void submit(const CommandList& commands);
  void clear();

 private:
  struct Entry {
    CommandList commands;
    int sightings = 0;
    Graph graph = nullptr;
  };

  Entry& entry_like(const CommandList& commands);
  bool bring_up_to_date(Entry& entry, const CommandList& commands);
  void drop_graph(Entry& entry);

  Driver& driver_;
  StreamHandle stream_;
  Counts& counts_;
  std::list<Entry> entries_;  // the latest first
};

}  // namespace treadle::gpu
