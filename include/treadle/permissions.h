#pragma once

#pragma GCC visibility push(default)
namespace treadle {

// What the library may do, besides reading and writing the files that it is given.
struct Permissions {
  // Otherwise a model that is neither a folder nor in the cache is a DownloadError.
  bool downloads = true;
  // Running `hf`, which downloads need, and `ffmpeg`. Otherwise audio that only ffmpeg reads is an
  // UnsupportedError.
  bool subprocesses = true;
};

// They hold for the whole process, from the next call on. Returns the previous ones.
Permissions set_permissions(Permissions permissions);
Permissions permissions();

}  // namespace treadle
#pragma GCC visibility pop
