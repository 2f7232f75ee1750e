#include "formats/json.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory_resource>
#include <nlohmann/json.hpp>
#include <variant>

#include "core/errors.h"
#include "core/platform/files.h"
#include "formats/elements.h"
#include "formats/json_size.h"

namespace treadle {
namespace {

// Each element of an array has a copy of the array's key, for errors, so that can't be long.
constexpr size_t shown_key_bytes = 200;

// The library parses, but its own tree, with an allocation for each key and string, would take most
// of the time to load a tokenizer. These nodes are plain views of one arena.
template <class Item>
struct Run {
  const Item* first = nullptr;
  size_t count = 0;

  const Item* begin() const { return first; }
  const Item* end() const { return first + count; }
};

struct Member;
struct Node;
using Array = Run<Node>;
using Object = Run<Member>;  // sorted by key, with no key twice

struct Node {
  std::variant<std::nullptr_t, bool, int64_t, uint64_t, double, std::string_view, Array, Object>
      value;
};

struct Member {
  std::string_view key;
  size_t position = 0;  // grows through an object's text
  Node node;
};

// Null unless the node, which may itself be null, holds a T.
template <class T>
const T* held(const void* node) {
  return node != nullptr ? std::get_if<T>(&static_cast<const Node*>(node)->value) : nullptr;
}

template <class T>
T number_in(const void* node) {
  if (const auto* value = held<int64_t>(node)) return static_cast<T>(*value);
  if (const auto* value = held<uint64_t>(node)) return static_cast<T>(*value);
  return static_cast<T>(*held<double>(node));
}

std::string text_of(const nlohmann::json& scalar) {
  return scalar.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

// The library's tree would take up to 40 times the memory of the text that it gives.
void append_json(const Node& node, std::string& text) {
  const auto append = [&]<class T>(const T& value) {
    if constexpr (std::is_same_v<T, Array>) {
      text += '[';
      for (const Node& element : value) {
        if (&element != value.first) text += ',';
        append_json(element, text);
      }
      text += ']';
    } else if constexpr (std::is_same_v<T, Object>) {
      text += '{';
      for (const Member& member : value) {
        if (&member != value.first) text += ',';
        text.append(text_of(member.key)) += ':';
        append_json(member.node, text);
      }
      text += '}';
    } else if constexpr (std::is_integral_v<T>) {
      text += fmt::format("{}", value);
    } else {
      text += text_of(value);
    }
  };
  std::visit(append, node.value);
}

// Refuses deep nesting. Of two members with one key, the later one counts.
class Builder final : public nlohmann::json_sax<nlohmann::json> {
 public:
  Builder(std::pmr::memory_resource& arena, const std::string& origin, const char* format,
          int64_t max_values = INT64_MAX)
      : arena_(arena), origin_(origin), format_(format), max_values_(max_values) {}

  const Node& root() const { return elements_.front(); }

  bool null() override { return add({nullptr}); }
  bool boolean(bool value) override { return add({value}); }
  bool number_integer(number_integer_t value) override { return add({value}); }
  bool number_unsigned(number_unsigned_t value) override { return add({value}); }
  bool number_float(number_float_t value, const string_t& /*text*/) override {
    return add({value});
  }
  bool string(string_t& value) override { return add({keep_text(value)}); }
  bool binary(binary_t& value) override {
    return add({keep_text({reinterpret_cast<const char*>(value.data()), value.size()})});
  }
  bool start_array(size_t /*count*/) override { return open({elements_.size(), false}); }
  bool start_object(size_t /*count*/) override { return open({members_.size(), true}); }
  bool end_array() override { return close(elements_); }
  bool end_object() override {
    const auto first = members_.begin() + static_cast<ptrdiff_t>(open_.back().start);
    std::sort(first, members_.end(), [](const Member& left, const Member& right) {
      const int order = left.key.compare(right.key);
      return order != 0 ? order < 0 : left.position > right.position;
    });
    members_.erase(std::ranges::unique(first, members_.end(), {}, &Member::key).begin(),
                   members_.end());
    return close(members_);
  }
  bool key(string_t& name) override {
    members_.push_back({.key = keep_text(name), .position = members_.size()});
    return true;
  }
  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const nlohmann::json::exception& error) override {
    std::string_view reason = error.what();
    reason.remove_prefix(reason.find("] ") + 2);
    fail<FormatError>("{}: not valid {}: {:.300}", origin_, format_,
                      reason.substr(0, reason.find("; last")));
  }

 private:
  struct Container {
    size_t start;  // of its items, in `members_` or `elements_`
    bool is_object;
  };

  template <class Item>
  Run<Item> keep(const Item* items, size_t count) {
    if (count == 0) return {};
    auto* copy = static_cast<Item*>(arena_.allocate(count * sizeof(Item), alignof(Item)));
    std::uninitialized_copy_n(items, count, copy);
    return {copy, count};
  }
  std::string_view keep_text(std::string_view text) {
    return text.empty() ? "" : std::string_view(keep(text.data(), text.size()).first, text.size());
  }
  bool add(const Node& node) {
    if (++values_ >= max_values_) {
      fail<FormatError>("{}: the {} has reached the limit of {} values", origin_, format_,
                        max_values_);
    }
    const bool in_object = !open_.empty() && open_.back().is_object;
    (in_object ? members_.back().node : elements_.emplace_back()) = node;
    return true;
  }
  bool open(Container container) {
    if (open_.size() == Json::max_depth) {
      fail<FormatError>("{}: {} is nested more than {} levels deep", origin_, format_,
                        Json::max_depth);
    }
    open_.push_back(container);
    return true;
  }
  template <class Item>
  bool close(std::vector<Item>& items) {
    const size_t start = open_.back().start;
    const Run<Item> run = keep(items.data() + start, items.size() - start);
    items.resize(start);
    open_.pop_back();
    return add({run});
  }

  std::pmr::memory_resource& arena_;
  const std::string& origin_;
  const char* format_;
  int64_t max_values_;
  int64_t values_ = 0;
  std::vector<Container> open_;
  // The items so far of every open container.
  std::vector<Node> elements_;
  std::vector<Member> members_;
};

}  // namespace

struct Json::Document {
  std::pmr::monotonic_buffer_resource arena{std::pmr::new_delete_resource()};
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
  Builder builder(document->arena, document->origin, "JSON");
  nlohmann::json::sax_parse(text, &builder, nlohmann::json::input_format_t::json, /*strict=*/true,
                            /*ignore_comments=*/true);
  document->root = builder.root();
  const Node* root = &document->root;
  return {std::move(document), root, ""};
}

Json Json::parse_message_pack(std::string_view bytes, std::string origin) {
  auto document = std::make_shared<Document>();
  document->origin = std::move(origin);
  Builder builder(document->arena, document->origin, "MessagePack", max_json_text_values);
  nlohmann::json::sax_parse(bytes, &builder, nlohmann::json::input_format_t::msgpack);
  document->root = builder.root();
  const Node* root = &document->root;
  return {std::move(document), root, ""};
}

Json Json::read(const std::filesystem::path& path) {
  return parse_json_file(bytes_of(*platform::map_file(path)), path.string());
}

Json Json::read_if_present(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored) ? read(path) : Json();
}

bool Json::is_null() const {
  return value_ == nullptr || held<std::nullptr_t>(value_) != nullptr;
}
bool Json::is_bool() const {
  return held<bool>(value_) != nullptr;
}
bool Json::is_number() const {
  return held<int64_t>(value_) != nullptr || held<uint64_t>(value_) != nullptr ||
         held<double>(value_) != nullptr;
}
bool Json::is_string() const {
  return held<std::string_view>(value_) != nullptr;
}
bool Json::is_array() const {
  return held<Array>(value_) != nullptr;
}
bool Json::is_object() const {
  return held<Object>(value_) != nullptr;
}

Json Json::operator[](std::string_view key) const {
  if (!is_object() && !is_null()) reject_type("an object");
  const Object members = is_object() ? *held<Object>(value_) : Object();
  const Member* member = std::ranges::lower_bound(members, key, {}, &Member::key);
  const bool found = member != members.end() && member->key == key;
  return {document_, found ? &member->node : nullptr, std::string(key)};
}

bool Json::contains(std::string_view key) const {
  return (*this)[key].value_ != nullptr;
}

void Json::for_each_member(FunctionRef<void(const std::string&, const Json&)> visit) const {
  if (is_null()) return;
  if (!is_object()) reject_type("an object");
  for (const Member& member : *held<Object>(value_)) {
    const Json value(document_, &member.node, std::string(member.key));
    visit(value.key_, value);
  }
}

std::vector<std::string_view> Json::keys_as_written() const {
  if (is_null()) return {};
  if (!is_object()) reject_type("an object");
  std::vector<const Member*> members;
  for (const Member& member : *held<Object>(value_)) members.push_back(&member);
  std::ranges::sort(members, {}, &Member::position);
  std::vector<std::string_view> keys;
  for (const Member* member : members) keys.push_back(member->key);
  return keys;
}

int64_t Json::size() const {
  if (!is_array() && !is_null()) reject_type("a list");
  return is_array() ? static_cast<int64_t>(held<Array>(value_)->count) : 0;
}

Json Json::at(int64_t index) const {
  if (index < 0 || index >= size()) reject(fmt::format("has no element {}", index));
  return {document_, held<Array>(value_)->first + index, key_.substr(0, shown_key_bytes)};
}

std::vector<Json> Json::elements() const {
  std::vector<Json> values;
  values.reserve(size());
  for (int64_t index = 0; index < size(); ++index) values.push_back(at(index));
  return values;
}

template <class T>
T Json::as() const {
  if constexpr (std::is_same_v<T, bool>) {
    if (!is_bool()) reject_type("true or false");
    return *held<bool>(value_);
  } else if constexpr (std::is_same_v<T, std::string>) {
    if (!is_string()) reject_type("a string");
    return std::string(*held<std::string_view>(value_));
  } else {
    const double number = is_number() ? number_in<double>(value_) : std::nan("");
    if constexpr (std::is_floating_point_v<T>) {
      if (!is_number() || std::abs(number) > std::numeric_limits<T>::max()) reject_type("a number");
    } else {
      const auto lowest = static_cast<double>(std::numeric_limits<T>::min());
      if (number != std::floor(number) || number < lowest || number >= -lowest) {
        reject_type(fmt::format("a {}-bit integer", sizeof(T) * 8));
      }
    }
    return number_in<T>(value_);
  }
}

template bool Json::as() const;
template int32_t Json::as() const;
template int64_t Json::as() const;
template float Json::as() const;
template double Json::as() const;
template std::string Json::as() const;

std::string Json::dump() const {
  std::string text;
  append_json(value_ != nullptr ? *static_cast<const Node*>(value_) : Node(), text);
  return text;
}

const std::string& Json::origin() const {
  static const std::string unnamed = "JSON";
  return document_ ? document_->origin : unnamed;
}

void Json::reject(std::string_view complaint) const {
  fail<FormatError>("{}: {} {}", origin(),
                    key_.empty() ? "the content" : json_quote(key_.substr(0, shown_key_bytes)),
                    complaint);
}

void Json::reject_type(std::string_view expected) const {
  if (value_ == nullptr) reject("is missing");
  std::string found = is_array() ? "this array" : is_object() ? "this object" : dump();
  if (found.size() > 40) found = "this string";
  reject(fmt::format("must be {}, not {}", expected, found));
}

std::string json_quote(std::string_view text) {
  return text_of(text);
}

}  // namespace treadle
