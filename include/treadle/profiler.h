#pragma once

#include <filesystem>
#include <memory>
#include <string>

#pragma GCC visibility push(default)
namespace treadle {

// Times all of Treadle's work in the process, on every thread, from its construction until `stop`
// or its destruction. Thread-safe.
class Profiler {
 public:
  // The trace holds the first so many events. The table counts them all.
  static constexpr int max_events = 250'000;

  // Throws an UnsupportedError while another profiler is running.
  Profiler();
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;
  ~Profiler();

  void stop();

  // These two report the work that has ended so far. The table is for people to read, and its
  // layout may change.
  std::string table() const;
  // In the Trace Event format, which Perfetto and Chrome open. Throws a FileError.
  void write_trace(const std::filesystem::path& path) const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace treadle
#pragma GCC visibility pop
