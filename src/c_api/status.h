#pragma once

#include <string>
#include <string_view>

// Exceptions stop here, and become a status and a message.

#include "core/errors.h"
#include "core/function_ref.h"
#include "treadle/c_api.h"

namespace treadle::c_api {

// A message may quote a path in another encoding, whose stray bytes become U+FFFD.
std::string as_utf8(std::string_view message);

treadle_status status_of(FunctionRef<void()> call) noexcept;

template <class T>
T* not_null(T* pointer, const char* name) {
  if (pointer == nullptr) fail<ArgumentError>("{} is null", name);
  return pointer;
}

}  // namespace treadle::c_api
