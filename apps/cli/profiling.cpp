#include "profiling.h"

#include <future>

#include "console.h"
#include "core/errors.h"
#include "core/platform/standard_streams.h"
#include "paths.h"
#include "signals.h"
#include "treadle/profiler.h"

namespace treadle::cli {
namespace {

namespace fs = std::filesystem;

constexpr auto interrupt_poll_interval = std::chrono::milliseconds(50);

void check_trace_path(const fs::path& path) {
  require_writable(path, {});
  std::error_code unknown;
  // As in `--trace input.txt`, from someone who took the flag for a switch.
  if (fs::is_regular_file(path, unknown) && path.extension() != ".json") {
    fail<ArgumentError>("--trace would replace {}; choose a name that ends in .json",
                        path.string());
  }
}

}  // namespace

// The report has a thread of its own, since Ctrl-C may find the command waiting for anything.
ExitStatus run_profiled(const std::string& trace_path, const std::function<ExitStatus()>& command) {
  check_trace_path(trace_path);
  Profiler profiler;
  std::promise<void> ended;
  std::future<void> reported = std::async(std::launch::async, [&, end = ended.get_future()] {
    const Uninterrupted until_reported;
    while (end.wait_for(interrupt_poll_interval) != std::future_status::ready) {
      if (is_interrupted()) break;
    }
    profiler.stop();
    abandon_console();
    platform::write_all(platform::Stream::errors, "\n" + profiler.table());
    profiler.write_trace(trace_path);
  });
  const ExitStatus status = command();
  ended.set_value();
  reported.get();
  report(LogLevel::info, fmt::format("wrote {}, which Perfetto opens", trace_path));
  return status;
}

}  // namespace treadle::cli
