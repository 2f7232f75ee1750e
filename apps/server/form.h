#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace treadle::server {

// The fields of a multipart/form-data body, which they view. A file's name and type are dropped.
class Form {
 public:
  // Throws an error 400 if it is malformed.
  Form(std::string_view content_type, std::string_view body);

  // `name[]` counts as `name`.
  std::vector<std::string_view> all(std::string_view name);
  // Of a field that may come once. An empty one counts as absent.
  std::optional<std::string> text(std::string_view name);
  // Call it after the last read.
  void warn_of_unknown() const;

 private:
  struct Field {
    std::string name;
    std::string_view value;
    bool is_known = false;
  };

  std::vector<Field> fields_;
};

}  // namespace treadle::server
