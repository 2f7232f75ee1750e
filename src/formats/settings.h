#pragma once

#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "formats/json.h"

namespace treadle {

// An object in a config that a person wrote. It knows which keys were asked for, so that it can
// warn of the others. Its errors are FormatErrors that name the key.
class Settings {
 public:
  // Null stands for an empty object.
  explicit Settings(Json object);

  // Null if it is absent.
  Json operator[](std::string_view key);

  bool flag(std::string_view key, bool fallback);
  int64_t integer(std::string_view key, int64_t fallback, int64_t lowest, int64_t highest);
  double number(std::string_view key, double fallback);
  double not_negative(std::string_view key, double fallback);
  // At least 0 and below 1.
  double fraction(std::string_view key, double fallback);

  // What a name stands for, whatever its case. The error for an unknown one lists them all.
  template <class T, size_t Count>
  T choice(std::string_view key, std::string_view fallback,
           const std::pair<std::string_view, T> (&choices)[Count]) {
    std::string_view names[Count];
    for (size_t index = 0; index < Count; ++index) names[index] = choices[index].first;
    return choices[position_of(key, fallback, names)].second;
  }

  void warn_of_unknown_keys(std::string_view owner) const;
  void reject_unknown_keys(std::string_view owner) const;

 private:
  size_t position_of(std::string_view key, std::string_view fallback,
                     std::span<const std::string_view> names);

  Json object_;
  std::set<std::string, std::less<>> known_;
};

}  // namespace treadle
