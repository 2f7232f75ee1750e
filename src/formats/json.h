#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/function_ref.h"

namespace treadle {

// A read-only value in a JSON document, which it keeps alive. Reading it as the wrong type is a
// FormatError that names the file and the key. A missing key reads as null.
class Json {
 public:
  static constexpr int max_depth = 64;
  static constexpr int64_t max_file_bytes = int64_t{128} << 20;

  Json() = default;  // null

  // Both take comments and a byte order mark. `origin` names the text in errors.
  static Json parse(std::string_view text, std::string origin);
  static Json read(const std::filesystem::path& path);
  // Binary values become strings.
  static Json parse_message_pack(std::string_view bytes, std::string origin);
  // Null if there is no such file.
  static Json read_if_present(const std::filesystem::path& path);

  bool is_null() const;
  bool is_bool() const;
  bool is_number() const;
  bool is_string() const;
  bool is_array() const;
  bool is_object() const;

  // Of an object, or of null, which has no keys.
  Json operator[](std::string_view key) const;
  bool contains(std::string_view key) const;
  void for_each_member(FunctionRef<void(const std::string& key, const Json& value)> visit) const;
  // Where `for_each_member` sorts the keys, these are in the text's order. They view the document.
  std::vector<std::string_view> keys_as_written() const;

  // Of an array, or of null, which is empty.
  int64_t size() const;
  Json at(int64_t index) const;
  std::vector<Json> elements() const;

  // T is bool, int32_t, int64_t, float, double or std::string.
  template <class T>
  T as() const;
  template <class T>
  T value_or(T fallback) const {
    return is_null() ? fallback : as<T>();
  }
  template <class T>
  std::vector<T> as_vector() const {
    std::vector<T> values;
    for (int64_t index = 0; index < size(); ++index) values.push_back(at(index).as<T>());
    return values;
  }

  std::string dump() const;
  const std::string& origin() const;
  // Throws a FormatError: `<origin>: "<key>" <complaint>`.
  [[noreturn]] void reject(std::string_view complaint) const;

 private:
  struct Document;
  Json(std::shared_ptr<const Document> document, const void* value, std::string key);
  [[noreturn]] void reject_type(std::string_view expected) const;

  std::shared_ptr<const Document> document_;
  const void* value_ = nullptr;  // opaque, to keep the JSON library out of this header
  std::string key_;              // the nearest enclosing key
};

// `text` as a JSON string, quotes included. Bytes that aren't UTF-8 become U+FFFD.
std::string json_quote(std::string_view text);

}  // namespace treadle
