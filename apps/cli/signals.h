#pragma once

namespace treadle::cli {

// Makes Ctrl-C end the program at once with status 130, whatever it is waiting for, and makes a
// closed pipe or a limit on file sizes a failed write.
void handle_signals();

// Whether a Ctrl-C or a SIGTERM is being delayed.
bool is_interrupted();

// Delays both while one lives on any thread, so that no temporary file is left behind.
class Uninterrupted {
 public:
  Uninterrupted();
  Uninterrupted(const Uninterrupted&) = delete;
  Uninterrupted& operator=(const Uninterrupted&) = delete;
  ~Uninterrupted();
};

}  // namespace treadle::cli
