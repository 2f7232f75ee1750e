#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/function_ref.h"

namespace treadle::platform {

struct Command {
  std::filesystem::path program;                   // a path, as from `find_program`
  std::vector<std::string> arguments;              // passed as they are: there is no shell
  std::map<std::string, std::string> environment;  // on top of this process's own
  // An open file that becomes the program's stdin, and stays the caller's. Without it, stdin is
  // empty.
  int input_descriptor = -1;
};

// A running program, for one thread to use. The destructor kills and reaps it.
class Process {
 public:
  static constexpr size_t error_tail_bytes = 8192;

  // Throws NotFoundError or FileError if the program can't be started.
  explicit Process(Command command);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  // Waits for some of the program's stdout and returns the byte count, 0 at the end.
  size_t read(std::span<std::byte> buffer);

  // Drops the rest of stdout and returns the exit status, or 128 plus the number of a fatal signal.
  // Meanwhile it calls `poll` at least ten times a second, which may throw.
  int wait(FunctionRef<void()> poll = [] {});

  // The last `error_tail_bytes` of stderr so far, without the final line break.
  std::string error_tail() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace treadle::platform
