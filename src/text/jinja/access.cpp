#include "text/jinja/access.h"

#include <algorithm>

#include "text/jinja/budget.h"
#include "text/jinja/builtins.h"
#include "text/jinja/loop.h"
#include "text/jinja/numbers.h"
#include "text/jinja/strings.h"

namespace treadle::jinja {
namespace {

Value stored_item(const Value& object, const Value& key) {
  if (object.is(Kind::undefined)) object.reject("something with items or attributes");
  if (object.is(Kind::dict) || object.is(Kind::name_space)) {
    const Value* member =
        find_member(object.is(Kind::dict) ? object.members() : object.target<Members>(), key);
    return member != nullptr ? *member : Value::missing(key);
  }
  if (object.is(Kind::loop) && key.is(Kind::string)) return object.target<Loop>().attribute(key);
  const bool is_indexed = object.kind() >= Kind::string && object.kind() <= Kind::range;
  if (!is_indexed || !key.is_whole()) return Value::missing(key);
  const int64_t length = length_of(object);
  const int64_t index = key.integer() < 0 ? key.integer() + length : key.integer();
  if (index < 0 || index >= length) return {};
  return object.has_items() ? object.items()[index] : slice_of(object, index, index + 1, 1);
}

Value key_in_path(const Value& part) {
  const auto index = number_spelled_by<uint32_t>(part.bytes());
  return index ? Value(int64_t{*index}) : part;
}

Text slice_text(const Text& text, int64_t first, int64_t count, int64_t step) {
  const std::string_view bytes = text.bytes();
  size_t offset = offset_of(bytes, first);
  if (step == 1) return text.part(offset, offset + offset_of(bytes.substr(offset), count));
  const auto is_inside_character = [&] {
    return (static_cast<uint8_t>(bytes[offset]) & 0xC0) == 0x80;
  };
  Text result;
  for (int64_t index = 0; index < count; ++index) {
    if (index > 0 && step > 0) offset += offset_of(bytes.substr(offset), step);
    for (int64_t back = index > 0 ? step : 0; back < 0; back += is_inside_character() ? 0 : 1) {
      --offset;
    }
    result.append(text, offset, offset + offset_of(bytes.substr(offset), 1));
  }
  return result;
}

}  // namespace

Value attribute_of(const Value& object, const Value& name) {
  if (has_method(object, name.bytes())) return {Kind::method, {object, name}};
  return stored_item(object, name);
}

Value item_of(const Value& object, const Value& key) {
  Value item = stored_item(object, key);
  if (item.is(Kind::undefined) && key.is(Kind::string) && has_method(object, key.bytes())) {
    return {Kind::method, {object, key}};
  }
  return item;
}

Value item_at_path(const Value& object, const Value& path) {
  if (path.is(Kind::none)) return object;
  if (!path.is(Kind::string)) return item_of(object, path);
  if (find_first(path.bytes(), ".") == std::string::npos) return item_of(object, key_in_path(path));
  Value item = object;
  for (const Value& part : split(path.text(), ".", /*limit=*/-1, /*from_right=*/false)) {
    item = item_of(item, key_in_path(part));
  }
  return item;
}

Value slice_of(const Value& object, const Value& start, const Value& stop, const Value& step) {
  if (!object.is(Kind::string) && !object.has_items()) object.reject("a string or a list to slice");
  const int64_t length = length_of(object);
  const int64_t stride = step.is(Kind::none) ? 1 : step.integer();
  if (stride == 0) fault("the step of a slice is 0");
  const int64_t lowest = stride < 0 ? -1 : 0;
  const int64_t highest = lowest + length;
  const auto place = [&](const Value& bound, int64_t fallback) {
    if (bound.is(Kind::none)) return fallback;
    return std::clamp(bound.integer() + (bound.integer() < 0 ? length : 0), lowest, highest);
  };
  const int64_t first = place(start, stride < 0 ? highest : lowest);
  const int64_t last = place(stop, stride < 0 ? lowest : highest);
  const auto count = static_cast<int64_t>(count_steps(first, last, stride));
  if (object.is(Kind::string)) return slice_text(object.text(), first, count, stride);
  Items items;
  items.reserve(count);
  for (int64_t index = 0; index < count; ++index) {
    items.push_back(object.items()[first + index * stride]);
  }
  return {object.kind(), std::move(items)};
}

uint64_t count_steps(int64_t start, int64_t stop, int64_t step) {
  if (step < 0) std::swap(start, stop);
  if (start >= stop) return 0;
  const uint64_t stride = step < 0 ? -static_cast<uint64_t>(step) : static_cast<uint64_t>(step);
  return (static_cast<uint64_t>(stop) - static_cast<uint64_t>(start) - 1) / stride + 1;
}

}  // namespace treadle::jinja
