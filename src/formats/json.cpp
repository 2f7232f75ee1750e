#include "formats/json.h"

#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

#include "core/errors.h"
#include "core/platform/files.h"

namespace treadle {
namespace {

using Node = nlohmann::json;

const Node& node(const void* value) {
  static const Node null;
  return value != nullptr ? *static_cast<const Node*>(value) : null;
}

// Builds the document as the library's own parser does, but refuses deep nesting.
class Builder final : public nlohmann::json_sax<Node> {
 public:
  Builder(Node& root, const std::string& origin) : slot_(&root), origin_(origin) {}

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override { return add(value); }
  bool number_float(number_float_t value, const string_t& /*text*/) override { return add(value); }
  bool string(string_t& value) override { return add(value); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(size_t /*count*/) override { return open(Node::object()); }
  bool start_array(size_t /*count*/) override { return open(Node::array()); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }
  bool key(string_t& name) override {
    slot_ = &(*open_.back())[name];
    return true;
  }
  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const Node::exception& error) override {
    std::string_view reason = error.what();
    reason.remove_prefix(reason.find("] ") + 2);
    fail<FormatError>("{}: not valid JSON: {}", origin_, reason.substr(0, reason.find("; last")));
  }

 private:
  bool add(Node value) {
    if (!open_.empty() && open_.back()->is_array()) slot_ = &open_.back()->emplace_back();
    *slot_ = std::move(value);
    return true;
  }
  bool open(Node container) {
    if (open_.size() == Json::max_depth) {
      fail<FormatError>("{}: JSON is nested more than {} levels deep", origin_, Json::max_depth);
    }
    add(std::move(container));
    open_.push_back(slot_);
    return true;
  }
  bool close() {
    open_.pop_back();
    return true;
  }

  Node* slot_;
  std::vector<Node*> open_;
  const std::string& origin_;
};

}  // namespace

struct Json::Document {
  Node root;
  std::string origin;
};

Json::Json(std::shared_ptr<const Document> document, const void* value, std::string key)
    : document_(std::move(document)), value_(value), key_(std::move(key)) {}

Json Json::parse(std::string_view text, std::string origin) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    fail<FormatError>("{}: the file is in UTF-16; save it as UTF-8", origin);
  }
  auto document = std::make_shared<Document>();
  document->origin = std::move(origin);
  Builder builder(document->root, document->origin);
  Node::sax_parse(text, &builder, Node::input_format_t::json, /*strict=*/true,
                  /*ignore_comments=*/true);
  const Node* root = &document->root;
  return {std::move(document), root, ""};
}

Json Json::read(const std::filesystem::path& path) {
  return parse(platform::read_file(path, max_file_bytes), path.string());
}

Json Json::read_if_present(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored) ? read(path) : Json();
}

bool Json::is_null() const {
  return node(value_).is_null();
}
bool Json::is_bool() const {
  return node(value_).is_boolean();
}
bool Json::is_number() const {
  return node(value_).is_number();
}
bool Json::is_string() const {
  return node(value_).is_string();
}
bool Json::is_array() const {
  return node(value_).is_array();
}
bool Json::is_object() const {
  return node(value_).is_object();
}

Json Json::operator[](std::string_view key) const {
  if (!is_object() && !is_null()) reject_type("an object");
  const auto member = node(value_).find(key);
  return {document_, member == node(value_).end() ? nullptr : &*member, std::string(key)};
}

bool Json::contains(std::string_view key) const {
  return (*this)[key].value_ != nullptr;
}

void Json::for_each_member(FunctionRef<void(const std::string&, const Json&)> visit) const {
  if (is_null()) return;
  if (!is_object()) reject_type("an object");
  for (const auto& [key, value] : node(value_).get_ref<const Node::object_t&>()) {
    visit(key, Json(document_, &value, key));
  }
}

int64_t Json::size() const {
  if (!is_array() && !is_null()) reject_type("a list");
  return std::ssize(node(value_));
}

Json Json::at(int64_t index) const {
  if (index < 0 || index >= size()) reject(fmt::format("has no element {}", index));
  return {document_, &node(value_)[index], key_};
}

std::vector<Json> Json::elements() const {
  std::vector<Json> values;
  values.reserve(size());
  for (int64_t index = 0; index < size(); ++index) values.push_back(at(index));
  return values;
}

template <class T>
T Json::as() const {
  const Node& value = node(value_);
  if constexpr (std::is_same_v<T, bool>) {
    if (!value.is_boolean()) reject_type("true or false");
  } else if constexpr (std::is_same_v<T, std::string>) {
    if (!value.is_string()) reject_type("a string");
  } else if constexpr (std::is_floating_point_v<T>) {
    if (!value.is_number() || std::abs(value.get<double>()) > std::numeric_limits<T>::max()) {
      reject_type("a number");
    }
  } else {
    const double number = value.is_number() ? value.get<double>() : std::nan("");
    const auto lowest = static_cast<double>(std::numeric_limits<T>::min());
    if (number != std::floor(number) || number < lowest || number >= -lowest) {
      reject_type(fmt::format("a {}-bit integer", sizeof(T) * 8));
    }
  }
  return value.get<T>();
}

template bool Json::as() const;
template int32_t Json::as() const;
template int64_t Json::as() const;
template float Json::as() const;
template double Json::as() const;
template std::string Json::as() const;

std::string Json::dump() const {
  return node(value_).dump(-1, ' ', false, Node::error_handler_t::replace);
}

const std::string& Json::origin() const {
  static const std::string unnamed = "JSON";
  return document_ ? document_->origin : unnamed;
}

void Json::reject(std::string_view complaint) const {
  fail<FormatError>("{}: {} {}", origin(), key_.empty() ? "the content" : json_quote(key_),
                    complaint);
}

void Json::reject_type(std::string_view expected) const {
  if (value_ == nullptr) reject("is missing");
  const Node& value = node(value_);
  const bool brief = value.is_primitive() && dump().size() <= 40;
  reject(fmt::format("must be {}, not {}", expected,
                     brief ? dump() : fmt::format("this {}", value.type_name())));
}

std::string json_quote(std::string_view text) {
  return Node(text).dump(-1, ' ', false, Node::error_handler_t::replace);
}

}  // namespace treadle
