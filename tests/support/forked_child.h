#pragma once

#include <sys/wait.h>
#include <unistd.h>

namespace treadle::testing {

// Whether `check` returns true in a forked child. An exception or a minute's hang counts as false.
template <class Check>
bool holds_in_a_forked_child(const Check& check) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    try {
      _exit(check() ? 0 : 1);
    } catch (...) {
      _exit(1);
    }
  }
  int status = -1;
  return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

}  // namespace treadle::testing
