#include "json_text.h"

#include <fmt/core.h>

#include <cmath>

#include "formats/json.h"

namespace treadle::server {
namespace {

template <class Real>
std::string number_text(Real value) {
  return fmt::format("{}", std::isfinite(value) ? value : value > 0 ? 9999 : -9999);
}

}  // namespace

JsonText::JsonText(std::string_view text) : text_(json_quote(text)) {}
JsonText::JsonText(float value) : text_(number_text(value)) {}
JsonText::JsonText(double value) : text_(number_text(value)) {}

JsonText::JsonText(const Members& members) : text_("{") {
  for (const auto& [key, value] : members) {
    text_.append(text_.size() > 1 ? "," : "")
        .append(json_quote(key))
        .append(":")
        .append(value.str());
  }
  text_ += '}';
}

}  // namespace treadle::server
