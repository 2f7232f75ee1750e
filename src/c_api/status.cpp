#include "c_api/status.h"

#include <new>

#include "text/unicode.h"

namespace treadle::c_api {
namespace {

thread_local std::string last_error;

treadle_status noted(treadle_status status, const char* message) noexcept {
  try {
    last_error = as_utf8(message);
  } catch (const std::bad_alloc&) {
    last_error = "out of memory";  // which is short enough to need none
  }
  return status;
}

}  // namespace

std::string as_utf8(std::string_view message) {
  std::string text;
  for (const char32_t code : Characters(message)) append_utf8(text, code);
  return text;
}

treadle_status status_of(FunctionRef<void()> call) noexcept {
  try {
    call();
    return TREADLE_OK;
  } catch (const ArgumentError& error) {
    return noted(TREADLE_ARGUMENT_ERROR, error.what());
  } catch (const NotFoundError& error) {
    return noted(TREADLE_NOT_FOUND_ERROR, error.what());
  } catch (const DownloadError& error) {
    return noted(TREADLE_DOWNLOAD_ERROR, error.what());
  } catch (const FileError& error) {
    return noted(TREADLE_FILE_ERROR, error.what());
  } catch (const FormatError& error) {
    return noted(TREADLE_FORMAT_ERROR, error.what());
  } catch (const UnsupportedError& error) {
    return noted(TREADLE_UNSUPPORTED_ERROR, error.what());
  } catch (const NumericError& error) {
    return noted(TREADLE_NUMERIC_ERROR, error.what());
  } catch (const OutOfMemoryError& error) {
    return noted(TREADLE_OUT_OF_MEMORY_ERROR, error.what());
  } catch (const CancelledError& error) {
    return noted(TREADLE_CANCELLED_ERROR, error.what());
  } catch (const std::bad_alloc&) {
    return noted(TREADLE_OUT_OF_MEMORY_ERROR, "out of memory");
  } catch (const std::exception& error) {
    return noted(TREADLE_ERROR, error.what());
  } catch (...) {
    return noted(TREADLE_ERROR, "a callback threw an exception");
  }
}

}  // namespace treadle::c_api

const char* treadle_last_error() {
  return treadle::c_api::last_error.c_str();
}
