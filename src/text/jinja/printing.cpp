#include "text/jinja/printing.h"

#include <cmath>
#include <string>

#include "core/function_ref.h"
#include "text/jinja/budget.h"
#include "text/jinja/letters.h"
#include "text/jinja/operators.h"
#include "text/unicode.h"

namespace treadle::jinja {
namespace {

// `escape` gives what stands for a character, or nothing to keep it.
void append_escaped(const Text& text, Text& output, FunctionRef<std::string(char32_t)> escape) {
  spend_steps(text.size() / 4);
  size_t done = 0;
  for (size_t offset = 0; offset < text.size();) {
    const Character character = first_character(text.bytes().substr(offset));
    if (const std::string escaped = escape(character.code); !escaped.empty()) {
      spend_steps(4);
      output.append(text, done, offset);
      output.append(escaped, text.is_quoted(offset));
      done = offset + character.size;
    }
    offset += character.size;
  }
  output.append(text, done);
}

// Those that Python and JSON share.
std::string short_escape(char32_t code, char quote) {
  if (code == '\\' || code == static_cast<char32_t>(quote)) return {'\\', static_cast<char>(code)};
  return code == '\n' ? "\\n" : code == '\r' ? "\\r" : code == '\t' ? "\\t" : "";
}

std::string python_escape(uint32_t code, char quote) {
  std::string escaped = short_escape(code, quote);
  if (!escaped.empty() || is_printable(code)) return escaped;
  if (code < 0x100) return fmt::format("\\x{:02x}", code);
  return code < 0x10000 ? fmt::format("\\u{:04x}", code) : fmt::format("\\U{:08x}", code);
}

std::string json_escape(uint32_t code, bool ascii_only) {
  if (code == '\b' || code == '\f') return code == '\b' ? "\\b" : "\\f";
  std::string escaped = short_escape(code, '"');
  if (!escaped.empty() || (code >= ' ' && (code < 0x7F || !ascii_only))) return escaped;
  if (code < 0x10000) return fmt::format("\\u{:04x}", code);
  return fmt::format("\\u{:04x}\\u{:04x}", 0xD7C0 + (code >> 10), 0xDC00 + (code & 0x3FF));
}

// The shortest digits that give the number back. fmt and Python turn to an exponent alike.
std::string spell_real(double number) {
  if (std::isnan(number)) return "nan";
  const std::string digits = fmt::format("{}", number);
  return digits.find_first_of(".ei") == std::string::npos ? digits + ".0" : digits;
}

void represent_string(const Text& text, Text& output) {
  const auto has = [&](char mark) { return text.bytes().find(mark) != std::string_view::npos; };
  const std::string_view quote = has('\'') && !has('"') ? "\"" : "'";
  output.append(quote);
  append_escaped(text, output, [&](char32_t code) { return python_escape(code, quote[0]); });
  output.append(quote);
}

// Python's `repr`.
void represent(const Value& value, Text& output) {
  if (value.is(Kind::string)) {
    represent_string(value.text(), output);
  } else if (value.is(Kind::undefined)) {
    output.append("Undefined");
  } else {
    print(value, output);
  }
}

void print_items(const Items& items, bool is_tuple, Text& output) {
  output.append(is_tuple ? "(" : "[");
  for (const Value& item : items) {
    if (&item != items.data()) output.append(", ");
    represent(item, output);
  }
  output.append(!is_tuple ? "]" : items.size() == 1 ? ",)" : ")");
}

void print_members(const Members& members, Text& output) {
  output.append("{");
  for (const auto& member : members) {
    if (&member != members.data()) output.append(", ");
    represent(member.first, output);
    output.append(": ");
    represent(member.second, output);
  }
  output.append("}");
}

struct JsonWriter {
  const JsonStyle& style;
  Text output;

  void write(const Value& value, int level) {
    if (value.is(Kind::string)) {
      write_string(value.text());
    } else if (value.is(Kind::list) || value.is(Kind::tuple)) {
      write_each("[]", value.items().size(), level,
                 [&](size_t index) { write(value.items()[index], level + 1); });
    } else if (value.is(Kind::dict)) {
      write_dict(value, level);
    } else {
      output.append(spell_scalar(value));
    }
  }

  static std::string spell_scalar(const Value& value) {
    if (value.is(Kind::none)) return "null";
    if (value.is(Kind::boolean)) return value.is_true() ? "true" : "false";
    if (value.is(Kind::integer)) return std::to_string(value.integer());
    if (!value.is(Kind::real)) value.reject("something that JSON can hold");
    if (std::isinf(value.real())) return value.real() < 0 ? "-Infinity" : "Infinity";
    return std::isnan(value.real()) ? "NaN" : spell_real(value.real());
  }

  void write_string(const Text& text) {
    output.append("\"");
    append_escaped(text, output,
                   [&](char32_t code) { return json_escape(code, style.ascii_only); });
    output.append("\"");
  }

  void write_dict(const Value& dict, int level) {
    const Value keys = iterate(dict);
    const std::vector<size_t> order =
        style.sort_keys ? sorted_order(keys.items(), /*descending=*/false) : std::vector<size_t>();
    write_each("{}", dict.members().size(), level, [&](size_t index) {
      const auto& [key, value] = dict.members()[style.sort_keys ? order[index] : index];
      key.is(Kind::string) ? write_string(key.text()) : write_string(Text(spell_scalar(key)));
      output.append(style.after_key.text());
      write(value, level + 1);
    });
  }

  void write_each(std::string_view brackets, size_t count, int level,
                  FunctionRef<void(size_t index)> write_one) {
    output.append(brackets.substr(0, 1));
    for (size_t index = 0; index < count; ++index) {
      if (index > 0) output.append(style.after_item.text());
      start_line(level + 1);
      write_one(index);
    }
    if (count > 0) start_line(level);
    output.append(brackets.substr(1));
  }

  void start_line(int level) {
    if (!style.indent) return;
    spend_steps(level);
    output.append("\n");
    for (int count = 0; count < level; ++count) output.append(style.indent->text());
  }
};

}  // namespace

void print(const Value& value, Text& output) {
  switch (value.kind()) {
    case Kind::undefined:
      return;
    case Kind::none:
      return output.append("None");
    case Kind::boolean:
      return output.append(value.is_true() ? "True" : "False");
    case Kind::integer:
      return output.append(std::to_string(value.integer()));
    case Kind::real:
      return output.append(spell_real(value.real()));
    case Kind::string:
      return output.append(value.text());
    case Kind::list:
    case Kind::tuple:
      return print_items(value.items(), value.is(Kind::tuple), output);
    case Kind::dict:
      return print_members(value.members(), output);
    default:
      unsupported("printing {}", value.description());
  }
}

Value to_string(const Value& value) {
  if (value.is(Kind::string)) return value;
  Text text;
  print(value, text);
  return text;
}

Text to_json(const Value& value, const JsonStyle& style) {
  JsonWriter writer{style};
  writer.write(value, 0);
  return std::move(writer.output);
}

Value escape_html(const Value& value) {
  if (value.is_safe()) return value;
  Text escaped;
  append_escaped(to_string(value).text(), escaped, [](char32_t code) -> std::string {
    if (code == '"' || code == '\'') return code == '"' ? "&#34;" : "&#39;";
    return code == '&' ? "&amp;" : code == '<' ? "&lt;" : code == '>' ? "&gt;" : "";
  });
  return Value(std::move(escaped)).as_safe();
}

}  // namespace treadle::jinja
