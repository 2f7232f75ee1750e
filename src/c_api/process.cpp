// What holds for the whole process.

#include "c_api/status.h"
#include "treadle/c_api.h"
#include "treadle/info.h"
#include "treadle/log.h"
#include "treadle/permissions.h"

const char* treadle_version() {
  return treadle::version();
}

void treadle_set_permissions(int downloads, int subprocesses) {
  treadle::set_permissions({.downloads = downloads != 0, .subprocesses = subprocesses != 0});
}

void treadle_set_log_handler(void (*handler)(void*, treadle_log_level, const char*),
                             void* context) {
  const auto forward = [handler, context](treadle::LogLevel level, std::string_view message) {
    handler(context, level == treadle::LogLevel::info ? TREADLE_LOG_INFO : TREADLE_LOG_WARNING,
            treadle::c_api::as_utf8(message).c_str());
  };
  treadle::set_log_handler(handler != nullptr ? forward : treadle::LogHandler());
}
