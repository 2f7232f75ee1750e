#include "form.h"

#include <algorithm>

#include "api_error.h"
#include "core/log.h"
#include "settings.h"
#include "text/unicode.h"

namespace treadle::server {
namespace {

constexpr size_t npos = std::string_view::npos;
constexpr size_t longest_boundary = 70;

// Takes what comes before the first `separator` that isn't in quotes, and that too.
std::string_view take_until(std::string_view& text, char separator) {
  size_t end = 0;
  for (bool quoted = false; end < text.size() && (quoted || text[end] != separator); ++end) {
    if (text[end] == '"') quoted = !quoted;
  }
  const std::string_view taken = text.substr(0, end);
  text.remove_prefix(std::min(end + 1, text.size()));
  return trim(taken);
}

// Of a header's value, such as `form-data; name="file"`. Empty if it has none.
std::string parameter(std::string_view header, std::string_view name) {
  while (!header.empty()) {
    std::string_view value = take_until(header, ';');
    if (to_lower(take_until(value, '=')) != name) continue;
    const bool quoted = value.size() >= 2 && value.front() == '"' && value.back() == '"';
    return std::string(quoted ? value.substr(1, value.size() - 2) : value);
  }
  return "";
}

std::string name_in(std::string_view headers) {
  while (!headers.empty()) {
    std::string_view line = headers.substr(0, headers.find('\n'));
    headers.remove_prefix(std::min(line.size() + 1, headers.size()));
    if (to_lower(take_until(line, ':')) != "content-disposition") continue;
    const std::string name = parameter(line, "name");
    if (!name.empty()) return name.ends_with("[]") ? name.substr(0, name.size() - 2) : name;
  }
  reject("", "a part of the form has no name");
}

}  // namespace

Form::Form(std::string_view content_type, std::string_view body) {
  const std::string boundary = parameter(content_type, "boundary");
  if (to_lower(take_until(content_type, ';')) != "multipart/form-data" || boundary.empty() ||
      boundary.size() > longest_boundary) {
    reject("", "the body must be multipart/form-data, with a boundary of up to {} bytes",
           longest_boundary);
  }
  const std::string delimiter = "\r\n--" + boundary;
  const auto take_part = [&] {
    const size_t end = body.find(delimiter);
    if (end == npos) reject("", "the form lacks its closing boundary");
    const std::string_view part = body.substr(0, end);
    body.remove_prefix(end + delimiter.size());
    return part;
  };
  if (body.starts_with(delimiter.substr(2))) {
    body.remove_prefix(delimiter.size() - 2);
  } else {
    take_part();
  }
  while (!body.starts_with("--")) {
    if (fields_.size() == Limits::form_fields) {
      reject("", "the form has more than {} fields", Limits::form_fields);
    }
    const std::string_view part = take_part();
    const size_t end = part.substr(0, Limits::head_bytes).find("\r\n\r\n");
    if (end == npos) reject("", "a part of the form has no end to its headers");
    fields_.push_back({name_in(part.substr(0, end)), part.substr(end + 4)});
  }
}

std::vector<std::string_view> Form::all(std::string_view name) {
  std::vector<std::string_view> values;
  for (Field& field : fields_) {
    if (field.name != name) continue;
    field.is_known = true;
    values.push_back(field.value);
  }
  return values;
}

std::optional<std::string> Form::text(std::string_view name) {
  const std::vector<std::string_view> values = all(name);
  if (values.size() > 1) reject(name, "{} is given {} times", name, values.size());
  if (values.empty() || values[0].empty()) return std::nullopt;
  if (values[0].size() > Limits::head_bytes) {
    reject(name, "{} is longer than {} bytes", name, Limits::head_bytes);
  }
  return std::string(values[0]);
}

void Form::warn_of_unknown() const {
  for (const Field& field : fields_) {
    if (!field.is_known) warn("the field {} is unknown, and was ignored", shown(field.name));
  }
}

}  // namespace treadle::server
