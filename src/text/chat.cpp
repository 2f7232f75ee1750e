#include "treadle/chat.h"

#include "core/errors.h"
#include "core/profile/events.h"
#include "formats/json_size.h"
#include "text/chat_encoding.h"
#include "text/chat_template.h"
#include "text/jinja/budget.h"
#include "text/jinja/template.h"
#include "text/tokenizers/pipeline.h"
#include "text/unicode.h"

// What a chat template is given, and the tokenizer's methods for chats.

namespace treadle {
namespace {

using jinja::Kind;
using jinja::Members;
using jinja::Text;
using jinja::Value;

constexpr int64_t max_variable_values = 1 << 18;

void check_messages(const std::vector<Message>& messages) {
  if (messages.empty()) fail<ArgumentError>("messages is empty; give at least one");
  for (size_t index = 0; index < messages.size(); ++index) {
    if (messages[index].role.empty()) {
      fail<ArgumentError>("messages[{}] has an empty role; give one such as \"user\"", index);
    }
    check_utf8(messages[index].role, fmt::format("the role of messages[{}]", index));
    check_utf8(messages[index].content, fmt::format("the content of messages[{}]", index));
  }
}

// Templates build their own tokens from these, as in '<|' + role + '|>'.
bool is_standard_role(std::string_view role) {
  return role == "system" || role == "developer" || role == "user" || role == "assistant" ||
         role == "tool";
}

Value value_of(const std::vector<Message>& messages) {
  const Value role_key = "role";
  const Value content_key = "content";
  jinja::Items items;
  for (const auto& [role, content] : messages) {
    items.emplace_back(Members{{role_key, Text(role, /*quoted=*/!is_standard_role(role))},
                               {content_key, Text(content, /*quoted=*/true)}});
  }
  return {Kind::list, std::move(items)};
}

Value value_of(const Json& json) {
  if (json.is_null()) return Value::none();
  if (json.is_bool()) return json.as<bool>();
  if (json.is_string()) return Text(json.as<std::string>(), /*quoted=*/true);
  if (json.is_number()) {
    const bool is_whole = json.dump().find_first_of(".e") == std::string::npos;
    return is_whole ? Value(json.as<int64_t>()) : Value(json.as<double>());
  }
  if (json.is_array()) {
    jinja::Items items;
    for (int64_t index = 0; index < json.size(); ++index) {
      jinja::spend_bytes(sizeof(Value));
      items.push_back(value_of(json.at(index)));
    }
    return {Kind::list, std::move(items)};
  }
  Members members;
  for (const std::string_view key : json.keys_as_written()) {
    members.emplace_back(Text(key, /*quoted=*/true), value_of(json[key]));
  }
  return Value(std::move(members));
}

Members read_variables(const std::string& text) {
  if (text.empty()) return {};
  if (text.size() > jinja::max_string_bytes) {
    fail<ArgumentError>("variables has {} bytes, and the limit is {}", text.size(),
                        jinja::max_string_bytes);
  }
  try {
    check_json_size(text, max_variable_values, "variables");
    const Json json = Json::parse(text, "variables");
    if (!json.is_object()) json.reject("must be a JSON object");
    for (const char* name : {"messages", "add_generation_prompt"}) {
      if (json.contains(name)) json[name].reject("is an argument of its own; give it as that");
    }
    return value_of(json).members();
  } catch (const FormatError& error) {
    throw ArgumentError(error.what());
  }
}

struct RenderedChat {
  std::shared_ptr<const jinja::Template> source;
  jinja::Rendering rendering;
};

// `own` may be null.
RenderedChat render(const ChatTemplate* own, const std::vector<Message>& messages,
                    const ChatOptions& options) {
  const profile::Stage stage("chat template");
  check_messages(messages);
  std::shared_ptr<const jinja::Template> source;
  if (!options.chat_template.empty()) {
    source = std::make_shared<const jinja::Template>(options.chat_template, "chat_template");
  } else if (own != nullptr) {
    source = own->parsed();
  }
  if (!source) {
    fail<ArgumentError>(
        "the model has no chat template; use a model that is tuned for chat, or give one as "
        "chat_template");
  }
  const auto make_variables = [&] {
    Members variables{{"messages", value_of(messages)},
                      {"add_generation_prompt", options.add_generation_prompt},
                      {"tools", Value::none()},
                      {"documents", Value::none()}};
    if (own != nullptr) {
      for (const auto& [role, token] : own->tokens()) {
        set_member(variables, Text(role), Text(token));
      }
    }
    for (const auto& [name, value] : read_variables(options.variables)) {
      set_member(variables, name, value);
    }
    return variables;
  };
  return {source, source->render(make_variables)};
}

}  // namespace

std::string Tokenizer::render_chat(const std::vector<Message>& messages,
                                   const ChatOptions& options) const {
  return render(impl_->chat_template.get(), messages, options).rendering.text;
}

std::vector<int32_t> Tokenizer::encode_chat(const std::vector<Message>& messages,
                                            const ChatOptions& options) const {
  const RenderedChat chat = render(impl_->chat_template.get(), messages, options);
  const profile::Stage stage("tokenize");
  return encode_rendering(*impl_, *chat.source, chat.rendering);
}

}  // namespace treadle
