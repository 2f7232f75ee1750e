#include "signals.h"

#include <atomic>
#include <csignal>
#include <cstdlib>

#include "arguments.h"
#include "console.h"

namespace treadle::cli {
namespace {

std::atomic<bool> is_delaying = false;
std::atomic<bool> was_interrupted = false;

[[noreturn]] void exit_interrupted() {
  abandon_console();
  std::_Exit(static_cast<int>(ExitStatus::interrupted));
}

// A second Ctrl-C is never delayed.
void on_interrupt(int /*signal*/) {
  if (was_interrupted.exchange(true) || !is_delaying) exit_interrupted();
}

// Unlike SIG_IGN, a handler is not passed on to other programs.
void do_nothing(int /*signal*/) {}

}  // namespace

void handle_signals() {
  std::signal(SIGINT, on_interrupt);
  std::signal(SIGPIPE, do_nothing);
  std::signal(SIGXFSZ, do_nothing);
}

Uninterrupted::Uninterrupted() {
  is_delaying = true;
}

Uninterrupted::~Uninterrupted() {
  is_delaying = false;
  if (was_interrupted) exit_interrupted();
}

}  // namespace treadle::cli
