#include <exception>
#include <new>
#include <set>

#include "arguments.h"
#include "console.h"
#include "messages.h"
#include "profiling.h"
#include "signals.h"
#include "treadle/error.h"

namespace treadle::cli {
namespace {

// A warning about the options comes again with each batch. It is among the first, so remembering
// those is enough, and keeps memory flat.
void report_once(LogLevel level, std::string_view message) {
  constexpr size_t most_remembered = 64;
  static std::set<std::string, std::less<>> reported;
  if (reported.contains(message)) return;
  if (reported.size() < most_remembered) reported.emplace(message);
  report(level, with_flag_names(message));
}

ExitStatus reporting_errors(const std::function<ExitStatus()>& work) {
  try {
    return work();
  } catch (const OutputClosed&) {
    return ExitStatus::done;
  } catch (const ArgumentError& error) {
    report_error(with_flag_names(error.what()));
    return ExitStatus::wrong_usage;
  } catch (const CancelledError&) {
    return ExitStatus::interrupted;
  } catch (const std::bad_alloc&) {
    report_error("out of memory");
  } catch (const std::exception& error) {
    report_error(error.what());
  }
  return ExitStatus::failed;
}

ExitStatus run(int count, const char* const* values) {
  return reporting_errors([&] {
    const std::optional<Arguments> arguments = parse_arguments(count, values);
    if (!arguments) return ExitStatus::done;
    set_up_console(arguments->quiet);
    set_log_handler(report_once);
    const auto command = [&] { return arguments->command(*arguments); };
    if (!arguments->profile) return command();
    return run_profiled(arguments->trace, [&] { return reporting_errors(command); });
  });
}

}  // namespace
}  // namespace treadle::cli

int main(int count, char** values) {
  treadle::cli::handle_signals();
  return static_cast<int>(treadle::cli::run(count, values));
}
