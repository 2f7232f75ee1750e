#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "api_error.h"
#include "formats/json.h"

namespace treadle::server {

// A request's JSON object. A field that is null counts as absent, and a bad one is an error 400
// that names it. Keys must outlive the body.
class Body {
 public:
  explicit Body(std::string_view text);

  // Passes the field to `read`, which may read it as any type.
  template <class Read>
  auto with(std::string_view key, Read read) {
    known_.insert(key);
    return blaming(key, [&] { return read(root_[key]); });
  }

  template <class T>
  std::optional<T> get(std::string_view key) {
    return with(key, [](const Json& value) {
      return value.is_null() ? std::nullopt : std::optional(value.as<T>());
    });
  }

  template <class T>
  std::optional<T> within(std::string_view key, T least, T most) {
    const std::optional<T> value = get<T>(key);
    if (value && (*value < least || *value > most)) {
      reject(key, "{} must be from {} to {}, not {}", key, least, most, *value);
    }
    return value;
  }

  // A string or a list of them.
  std::vector<std::string> texts(std::string_view key, int64_t least, int64_t most);
  // For a field that has no meaning here, and needs none.
  void ignore(std::initializer_list<std::string_view> keys) { known_.insert(keys); }
  // Refuses anything but false, an empty string or list, or `harmless`, which is JSON.
  void refuse(std::string_view key, std::string_view harmless = "");
  // Call it after the last read.
  void warn_of_unknown() const;

 private:
  Json root_;
  std::set<std::string_view> known_;
};

}  // namespace treadle::server
