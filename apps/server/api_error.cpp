#include "api_error.h"

#include <algorithm>

#include "core/log.h"
#include "json_text.h"

namespace treadle::server {
namespace {

JsonText text_or_null(const std::string& text) {
  return text.empty() ? JsonText() : JsonText(text);
}

std::string_view type_of(int status) {
  if (status == 401) return "authentication_error";
  if (status == 429) return "rate_limit_error";
  return status >= 500 ? "server_error" : "invalid_request_error";
}

std::string_view headers_for(int status) {
  if (status == 401) return "WWW-Authenticate: Bearer\r\n";
  return status == 429 || status == 503 ? "Retry-After: 1\r\n" : "";
}

Response failure(int status, const char* message) {
  inform("a request failed: {}", message);
  return ApiError(status, without_folder(message)).response();
}

}  // namespace

Response ApiError::response() const {
  const Members error{{"message", what()},
                      {"type", type_of(status_)},
                      {"param", text_or_null(param_)},
                      {"code", text_or_null(code_)}};
  return {.status = status_,
          .body = JsonText(Members{{"error", error}}).str(),
          .headers = headers_for(status_)};
}

bool concerns_input(const Error& error) {
  return dynamic_cast<const ArgumentError*>(&error) != nullptr ||
         dynamic_cast<const FormatError*>(&error) != nullptr ||
         dynamic_cast<const UnsupportedError*>(&error) != nullptr;
}

std::string without_folder(std::string_view message) {
  const size_t slash =
      message.substr(0, std::min(message.find(": "), message.find('"'))).rfind('/');
  return std::string(slash == std::string_view::npos ? message : message.substr(slash + 1));
}

std::string shown(std::string_view text) {
  constexpr size_t most = 80;
  return JsonText(text.substr(0, most)).str() + (text.size() > most ? "..." : "");
}

Response response_for(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const ApiError& known) {
    return known.response();
  } catch (const CancelledError& cause) {
    return ApiError(client_left_status, cause.what()).response();
  } catch (const OutOfMemoryError& cause) {
    return failure(503, cause.what());
  } catch (const Error& cause) {
    if (!concerns_input(cause)) return failure(500, cause.what());
    return ApiError(400, without_folder(cause.what())).response();
  } catch (const std::bad_alloc&) {
    return failure(503, "out of memory");
  } catch (const std::exception& cause) {
    return failure(500, cause.what());
  }
}

}  // namespace treadle::server
