#include "signals.h"

#include <atomic>
#include <csignal>
#include <cstdlib>

#include "arguments.h"
#include "console.h"

namespace treadle::cli {
namespace {

std::atomic<int> delays = 0;
std::atomic<int> delayed_signal = 0;

void end_by(int signal) {
  abandon_console();
  if (signal == SIGINT) std::_Exit(static_cast<int>(ExitStatus::interrupted));
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

// A second Ctrl-C is never delayed. A second SIGTERM is, since `timeout` sends two at once.
void on_interrupt(int signal) {
  const bool again = delayed_signal.exchange(signal) != 0;
  if (delays == 0 || (again && signal == SIGINT)) end_by(signal);
}

// Unlike SIG_IGN, a handler is not passed on to other programs.
void do_nothing(int /*signal*/) {}

}  // namespace

void handle_signals() {
  std::signal(SIGINT, on_interrupt);
  if (std::signal(SIGTERM, on_interrupt) == SIG_IGN) std::signal(SIGTERM, SIG_IGN);
  std::signal(SIGPIPE, do_nothing);
  std::signal(SIGXFSZ, do_nothing);
}

bool is_interrupted() {
  return delayed_signal != 0;
}

Uninterrupted::Uninterrupted() {
  ++delays;
}

Uninterrupted::~Uninterrupted() {
  if (--delays == 0 && is_interrupted()) end_by(delayed_signal);
}

}  // namespace treadle::cli
