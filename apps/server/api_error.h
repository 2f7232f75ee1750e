#pragma once

#include <fmt/core.h>

#include <exception>
#include <stdexcept>
#include <string>

#include "exchange.h"
#include "treadle/error.h"

namespace treadle::server {

// For the logs and the metrics only: nobody is there to get it.
inline constexpr int client_left_status = 499;

class ApiError : public std::runtime_error {
 public:
  ApiError(int status, const std::string& message, std::string_view param = "",
           std::string_view code = "")
      : std::runtime_error(message), status_(status), param_(param), code_(code) {}

  // In OpenAI's shape.
  Response response() const;

 private:
  int status_;
  std::string param_;
  std::string code_;
};

bool concerns_input(const Error& error);
// The library's messages start with the path of the file at fault. A client sees only its name.
std::string without_folder(std::string_view message);

// Throws an error 400 that blames a field of the request.
template <class... Args>
[[noreturn]] void reject(std::string_view param, fmt::format_string<Args...> format,
                         Args&&... args) {
  throw ApiError(400, fmt::format(format, std::forward<Args>(args)...), param);
}

// Returns what `work` does. An error of the library that concerns its input blames `param`.
template <class Work>
auto blaming(std::string_view param, Work work) {
  try {
    return work();
  } catch (const Error& error) {
    if (!concerns_input(error)) throw;
    throw ApiError(400, without_folder(error.what()), param);
  }
}

// A client's text for a message: in quotes, and cut short.
std::string shown(std::string_view text);

// For any exception. Those of the library are the client's fault if they concern its input.
Response response_for(const std::exception_ptr& error);

}  // namespace treadle::server
