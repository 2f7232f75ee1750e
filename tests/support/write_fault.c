/* Loaded with LD_PRELOAD, this strikes a process in the middle of its first write to a file below
 * FAULT_FOLDER: with the signal whose number is FAULT_SIGNAL, or, if that is 0, with a full disk.
 * With FAULT_WITHOUT_PROC set, /proc seems absent, so that no file can be written with no name. */

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool starts_with(const char* text, const char* start) {
  return strncmp(text, start, strlen(start)) == 0;
}

static bool is_watched(int descriptor) {
  char link[64];
  char path[4096] = "";
  snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
  return readlink(link, path, sizeof path - 1) > 0 && starts_with(path, getenv("FAULT_FOLDER"));
}

ssize_t write(int descriptor, const void* bytes, size_t count) {
  static bool has_struck = false;
  if (!is_watched(descriptor)) return syscall(SYS_write, descriptor, bytes, count);
  const int signal_number = atoi(getenv("FAULT_SIGNAL"));
  if (has_struck && signal_number == 0) {
    errno = ENOSPC;
    return -1;
  }
  const ssize_t written = syscall(SYS_write, descriptor, bytes, has_struck ? count : count / 2);
  if (!has_struck && signal_number != 0) raise(signal_number);
  has_struck = true;
  return written;
}

int access(const char* path, int mode) {
  if (getenv("FAULT_WITHOUT_PROC") == NULL || !starts_with(path, "/proc/")) {
    return faccessat(AT_FDCWD, path, mode, 0);
  }
  errno = ENOENT;
  return -1;
}
