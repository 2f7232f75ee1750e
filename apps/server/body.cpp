#include "body.h"

#include <functional>

#include "core/log.h"

namespace treadle::server {

Body::Body(std::string_view text) : root_(Json::parse(text, "the body")) {
  if (!root_.is_object()) reject("", "the body must be a JSON object");
}

std::vector<std::string> Body::texts(std::string_view key, int64_t least, int64_t most) {
  return with(key, [&](const Json& value) {
    if (value.is_string()) return std::vector{value.as<std::string>()};
    if ((!value.is_array() && !value.is_null()) || (value.size() > 0 && !value.at(0).is_string())) {
      reject(key, "{} must be a string or a list of strings", key);
    }
    if (value.size() < least) reject(key, "{} is missing or empty", key);
    if (value.size() > most) {
      reject(key, "{} has {} strings, and the limit is {}", key, value.size(), most);
    }
    return value.as_vector<std::string>();
  });
}

void Body::refuse(std::string_view key, std::string_view harmless) {
  const std::string value = with(key, std::mem_fn(&Json::dump));
  for (const std::string_view nothing : {"null", "false", "\"\"", "[]"}) {
    if (value == nothing || value == harmless) return;
  }
  reject(key, "{} isn't supported{}{}", key, harmless.empty() ? "" : ", except as ", harmless);
}

void Body::warn_of_unknown() const {
  root_.for_each_member([&](const std::string& key, const Json& value) {
    if (!known_.contains(key) && !value.is_null()) {
      warn("the field {} is unknown, and was ignored", shown(key));
    }
  });
}

}  // namespace treadle::server
