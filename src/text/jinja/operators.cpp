#include "text/jinja/operators.h"

#include <algorithm>
#include <cmath>
#include <compare>
#include <numeric>

#include "text/jinja/budget.h"
#include "text/jinja/formatting.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace treadle::jinja {
namespace {

bool is_list_or_tuple(const Value& value) {
  return value.is(Kind::list) || value.is(Kind::tuple);
}

[[noreturn]] void fail_on_operands(std::string_view sign, const Value& left, const Value& right) {
  for (const Value* operand : {&left, &right}) {
    if (operand->is(Kind::undefined)) operand->reject("an operand");
  }
  fault("\"{}\" can't take {} and {}", sign, left.description(), right.description());
}

int64_t multiply(int64_t left, int64_t right) {
  if (__builtin_mul_overflow(left, right, &left)) fail_on_overflow();
  return left;
}

int64_t power(int64_t base, int64_t exponent) {
  int64_t result = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) result = multiply(result, base);
    if (exponent > 1) base = multiply(base, base);
  }
  return result;
}

int64_t calculate_whole(std::string_view sign, int64_t left, int64_t right) {
  if (sign == "*") return multiply(left, right);
  if (sign == "**") return power(left, right);
  if (sign == "+" || sign == "-") {
    const bool overflows = sign == "+" ? __builtin_add_overflow(left, right, &left)
                                       : __builtin_sub_overflow(left, right, &left);
    if (overflows) fail_on_overflow();
    return left;
  }
  if (right == -1) return sign == "%" ? 0 : multiply(left, -1);
  // Python rounds a quotient down.
  const int64_t borrow = left % right != 0 && (left < 0) != (right < 0) ? 1 : 0;
  return sign == "%" ? left % right + borrow * right : left / right - borrow;
}

double calculate_real(std::string_view sign, double left, double right) {
  if (sign == "+") return left + right;
  if (sign == "-") return left - right;
  if (sign == "*") return left * right;
  if (sign == "/") return left / right;
  if (sign == "**") return std::pow(left, right);
  spend_steps(32);  // fmod loops over the difference of the exponents
  double rest = std::fmod(left, right);
  if (rest != 0 && (rest < 0) != (right < 0)) rest += right;
  if (sign == "%") return std::copysign(rest, right);
  return std::copysign(std::round((left - rest) / right), left / right);
}

Value calculate_numbers(std::string_view sign, const Value& left, const Value& right) {
  const bool inverts = sign == "**" && right.real() < 0;
  const bool divides = sign[0] == '/' || sign == "%";
  if ((divides && right.real() == 0) || (inverts && left.real() == 0)) fault("division by zero");
  if (left.is_whole() && right.is_whole() && sign != "/" && !inverts) {
    return calculate_whole(sign, left.integer(), right.integer());
  }
  return calculate_real(sign, left.real(), right.real());
}

Value concatenate(const Value& left, const Value& right) {
  Text text;
  print(left, text);
  print(right, text);
  return text;
}

Value repeat(const Value& value, int64_t count) {
  if (!value.is_true()) return value;
  if (value.is(Kind::string)) {
    Text text;
    for (; count > 0; --count) text.append(value.text());
    return text;
  }
  // A list that is too long is refused before it has grown.
  for (int64_t left = count; left > 0; --left) spend_bytes(value.items().size() * sizeof(Value));
  Items items;
  items.reserve(std::max<int64_t>(count, 0) * value.items().size());
  for (; count > 0; --count) {
    items.insert(items.end(), value.items().begin(), value.items().end());
  }
  return {value.kind(), std::move(items)};
}

std::partial_ordering order(std::string_view sign, const Value& left, const Value& right) {
  spend_steps();
  if (left.is_whole() && right.is_whole()) return left.integer() <=> right.integer();
  if (left.is_number() && right.is_number()) return left.real() <=> right.real();
  if (left.is(Kind::string) && right.is(Kind::string)) {
    spend_reading(std::min(left.text().size(), right.text().size()));
    return left.bytes() <=> right.bytes();
  }
  if (!is_list_or_tuple(left) || left.kind() != right.kind()) fail_on_operands(sign, left, right);
  const Items& first = left.items();
  const Items& second = right.items();
  for (size_t index = 0; index < std::min(first.size(), second.size()); ++index) {
    if (!equal(first[index], second[index])) return order(sign, first[index], second[index]);
  }
  return first.size() <=> second.size();
}

bool contains(const Value& whole, const Value& part) {
  if (whole.is(Kind::string)) return find_first(whole.bytes(), part.bytes()) != std::string::npos;
  if (whole.is(Kind::dict)) return find_member(whole.members(), part) != nullptr;
  const Value all = iterate(whole);
  return std::any_of(all.items().begin(), all.items().end(),
                     [&](const Value& item) { return equal(item, part); });
}

}  // namespace

Value calculate(std::string_view sign, const Value& left, const Value& right) {
  if (sign == "~") return concatenate(left, right);
  if (left.is_number() && right.is_number()) return calculate_numbers(sign, left, right);
  if (sign == "+" && left.is(Kind::string) && right.is(Kind::string)) {
    if (!left.is_safe() && !right.is_safe()) return concatenate(left, right);
    return concatenate(escape_html(left), escape_html(right)).as_safe();
  }
  if (sign == "+" && is_list_or_tuple(left) && left.kind() == right.kind()) {
    Items items = left.items();
    items.insert(items.end(), right.items().begin(), right.items().end());
    return {left.kind(), std::move(items)};
  }
  if (sign == "*" && (left.is_whole() || right.is_whole())) {
    const Value& count = left.is_whole() ? left : right;
    const Value& other = left.is_whole() ? right : left;
    if (other.is(Kind::string) || is_list_or_tuple(other)) return repeat(other, count.integer());
  }
  if (sign == "%" && left.is(Kind::string)) {
    return format_with_percents(left.text(), right.is(Kind::tuple) ? right.items() : Items{right});
  }
  fail_on_operands(sign, left, right);
}

Value negate(const Value& value) {
  return value.is_whole() ? Value(multiply(value.integer(), -1)) : Value(-value.real());
}

bool compare(std::string_view sign, const Value& left, const Value& right) {
  if (sign == "==" || sign == "!=") return equal(left, right) == (sign == "==");
  if (sign == "in" || sign == "not in") return contains(right, left) == (sign == "in");
  const std::partial_ordering result = order(sign, left, right);
  if (std::is_eq(result)) return sign.ends_with('=');
  return sign[0] == '<' ? std::is_lt(result) : std::is_gt(result);
}

std::vector<size_t> sorted_order(const Items& keys, bool descending) {
  std::vector<size_t> indices(keys.size());
  std::iota(indices.begin(), indices.end(), 0);
  // A heap keeps within its bounds even if NaNs make the order inconsistent.
  const auto precedes = [&](size_t left, size_t right) {
    const std::partial_ordering result = order("<", keys[left], keys[right]);
    if (std::is_eq(result)) return left < right;
    return descending ? std::is_gt(result) : std::is_lt(result);
  };
  std::make_heap(indices.begin(), indices.end(), precedes);
  std::sort_heap(indices.begin(), indices.end(), precedes);
  return indices;
}

void fail_on_overflow() {
  unsupported("an integer of more than 64 bits");
}

}  // namespace treadle::jinja
