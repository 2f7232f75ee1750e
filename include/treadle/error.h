#pragma once

#include <stdexcept>

#pragma GCC visibility push(default)
namespace treadle {

// The base of every exception that Treadle throws. The message names the op, file or option and
// the offending value.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// An argument or option is invalid.
class ArgumentError : public Error {
 public:
  using Error::Error;
};

// An argument has a dtype that the op doesn't take.
class DTypeError : public ArgumentError {
 public:
  using ArgumentError::ArgumentError;
};

// An index or an axis is out of range.
class IndexError : public ArgumentError {
 public:
  using ArgumentError::ArgumentError;
};

// A gradient can't be computed, or would be wrong.
class GradientError : public Error {
 public:
  using Error::Error;
};

// Something was done while recording that only a computed value allows.
class RecordingError : public Error {
 public:
  using Error::Error;
};

// A file could not be read or written.
class FileError : public Error {
 public:
  using Error::Error;
};

// A file, folder or model does not exist.
class NotFoundError : public FileError {
 public:
  using FileError::FileError;
};

// A model could not be fetched.
class DownloadError : public FileError {
 public:
  using FileError::FileError;
};

// A file is damaged, or is not of the kind expected.
class FormatError : public Error {
 public:
  using Error::Error;
};

// The request is valid, but Treadle or this machine can't serve it.
class UnsupportedError : public Error {
 public:
  using Error::Error;
};

// A model produced infinities or NaNs, or a matrix can't be factorized.
class NumericError : public Error {
 public:
  using Error::Error;
};

class OutOfMemoryError : public Error {
 public:
  using Error::Error;
};

// A Monitor cancelled a call that has no partial result to return.
class CancelledError : public Error {
 public:
  using Error::Error;
};

}  // namespace treadle
#pragma GCC visibility pop
