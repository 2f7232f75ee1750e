#include "formats/settings.h"

#include <algorithm>
#include <cctype>

#include "core/log.h"

namespace treadle {
namespace {

template <class Names>
std::string listed(const Names& names) {
  std::string text;
  for (const auto& name : names) text.append(text.empty() ? "" : ", ").append(name);
  return text;
}

}  // namespace

Settings::Settings(Json object) : object_(std::move(object)) {
  if (!object_.is_null() && !object_.is_object()) object_.reject("must be an object");
}

Json Settings::operator[](std::string_view key) {
  known_.emplace(key);
  return object_[key];
}

bool Settings::flag(std::string_view key, bool fallback) {
  return (*this)[key].value_or(fallback);
}

int64_t Settings::integer(std::string_view key, int64_t fallback, int64_t lowest, int64_t highest) {
  const Json given = (*this)[key];
  const int64_t value = given.value_or(fallback);
  if (value < lowest || value > highest) {
    given.reject(fmt::format("must be from {} to {}, not {}", lowest, highest, value));
  }
  return value;
}

double Settings::number(std::string_view key, double fallback) {
  const Json given = (*this)[key];
  given.value_or(0.0F);  // which refuses what float32 can't hold
  return given.value_or(fallback);
}

double Settings::not_negative(std::string_view key, double fallback) {
  const double value = number(key, fallback);
  if (value < 0) object_[key].reject(fmt::format("must be at least 0, not {}", value));
  return value;
}

double Settings::fraction(std::string_view key, double fallback) {
  const double value = not_negative(key, fallback);
  if (value >= 1) object_[key].reject(fmt::format("must be below 1, not {}", value));
  return value;
}

size_t Settings::position_of(std::string_view key, std::string_view fallback,
                             std::span<const std::string_view> names) {
  const Json given = (*this)[key];
  const std::string name = given.value_or(std::string(fallback));
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  const auto found = std::ranges::find_if(names, [&](std::string_view known) {
    return std::ranges::equal(known, name, {}, lower, lower);
  });
  if (found == names.end()) {
    given.reject(fmt::format("is {:.80}, which is none of {}", json_quote(name), listed(names)));
  }
  return found - names.begin();
}

void Settings::warn_of_unknown_keys(std::string_view owner) const {
  object_.for_each_member([&](const std::string& key, const Json& /*value*/) {
    if (known_.contains(key)) return;
    warn("{}: {:.80} is ignored; {} takes {}", object_.origin(), json_quote(key), owner,
         listed(known_));
  });
}

void Settings::reject_unknown_keys(std::string_view owner) const {
  object_.for_each_member([&](const std::string& key, const Json& value) {
    if (known_.contains(key)) return;
    value.reject(
        fmt::format("is unknown; {} takes {}", owner, known_.empty() ? "none" : listed(known_)));
  });
}

}  // namespace treadle
