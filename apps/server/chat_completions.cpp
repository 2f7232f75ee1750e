#include <algorithm>

#include "choices.h"

namespace treadle::server {
namespace {

std::string read_content(const Json& content, size_t index) {
  if (content.is_string()) return content.as<std::string>();
  if (!content.is_array()) {
    reject("messages", "messages[{}] needs content: a string, or a list of text parts", index);
  }
  std::string text;
  for (int64_t place = 0; place < content.size(); ++place) {
    const Json part = content.at(place);
    if (!part.is_object()) reject("messages", "messages[{}] has a part that is no object", index);
    if (const auto type = part["type"].as<std::string>(); type != "text") {
      reject("messages", "messages[{}] has a part of the type {}; only text is supported", index,
             shown(type));
    }
    text += (place > 0 ? "\n" : "") + part["text"].as<std::string>();
  }
  return text;
}

std::vector<Message> read_messages(const Json& field) {
  if (!field.is_array() || field.size() == 0) {
    reject("messages", "messages must be a list that isn't empty");
  }
  if (field.size() > Limits::texts) {
    reject("messages", "there are {} messages, and the limit is {}", field.size(), Limits::texts);
  }
  std::vector<Message> messages;
  for (const Json& message : field.elements()) {
    if (!message.is_object() || !message["role"].is_string()) {
      reject("messages", "messages[{}] must be an object with a role", messages.size());
    }
    auto role = message["role"].as<std::string>();
    if (role == "developer") role = "system";
    if (role != "system" && role != "user" && role != "assistant") {
      reject("messages", "messages[{}] has the role {}; use system, developer, user or assistant",
             messages.size(), shown(role));
    }
    if (message["tool_calls"].size() > 0) reject("messages", "tool calls aren't supported");
    messages.push_back({role, read_content(message["content"], messages.size())});
  }
  return messages;
}

// A part of a character shows as U+FFFD, whose bytes aren't the token's.
Members token_of(const std::string& text, float log_prob) {
  const bool is_whole = text.find("\uFFFD") == std::string::npos;
  const std::vector<uint8_t> bytes(text.begin(), text.end());
  return {
      {"token", text}, {"logprob", log_prob}, {"bytes", is_whole ? JsonText(bytes) : JsonText()}};
}

std::string read_variables(const Json& field) {
  if (field.is_null()) return "";
  if (!field.is_object()) reject("chat_template_kwargs", "chat_template_kwargs must be an object");
  return field.dump();
}

// A template that writes nothing can fail only on its variables.
void check_variables(const Tokenizer& tokenizer, const std::string& variables) {
  if (variables.empty()) return;
  blaming("chat_template_kwargs", [&] {
    tokenizer.render_chat({{"user", ""}}, {.chat_template = "{##}", .variables = variables});
  });
}

JsonText log_probs_of(const Progress& progress, const TokenTexts& text_of) {
  std::vector<Members> content;
  for (const StreamedToken& token : progress.tokens) {
    std::vector<Members> likeliest;
    for (const auto [id, log_prob] : token.top_log_probs) {
      likeliest.push_back(token_of(text_of(id), log_prob));
    }
    content.push_back(token_of(token.text, token.log_prob));
    content.back().emplace_back("top_logprobs", likeliest);
  }
  return Members{{"content", content}};
}

Members text_of(const Progress& progress, bool is_event) {
  Members message;
  if (progress.is_first) message.emplace_back("role", "assistant");
  if (progress.is_first || !progress.text.empty()) message.emplace_back("content", progress.text);
  return {{is_event ? "delta" : "message", message}};
}

void refuse_unsupported(Body& body) {
  body.ignore({"store", "metadata", "service_tier", "parallel_tool_calls", "safety_identifier",
               "prompt_cache_key"});
  if (!body.with("tool_choice", [](const Json& choice) { return choice.dump() == R"("auto")"; })) {
    body.refuse("tool_choice", R"("none")");
  }
  body.refuse("tools");
  body.refuse("functions");
  body.refuse("audio");
  body.refuse("modalities", R"(["text"])");
  body.refuse("response_format", R"({"type":"text"})");
}

}  // namespace

void complete_chat(Call& call) {
  Body body(call.request.body);
  Completion completion(call, body);
  const auto top = body.within("top_logprobs", 0, Limits::log_probs);
  if (body.get<bool>("logprobs").value_or(false)) {
    completion.ask_for_log_probs(top.value_or(0));
  } else if (top > 0) {
    reject("top_logprobs", "top_logprobs needs logprobs to be true");
  }
  refuse_unsupported(body);
  const std::vector<Message> messages = body.with("messages", read_messages);
  const ChatOptions options{.variables = body.with("chat_template_kwargs", read_variables)};
  completion.check_text_size(options.variables.size(), "chat_template_kwargs");
  size_t bytes = 0;
  for (const Message& message : messages) bytes += message.content.size();
  completion.check_text_size(bytes, "messages");
  body.warn_of_unknown();

  const Tokenizer tokenizer = completion.generator().tokenizer();
  const auto log_probs = [texts = TokenTexts(tokenizer)](const Progress& progress) {
    return log_probs_of(progress, texts);
  };
  check_variables(tokenizer, options.variables);
  const auto prompt = blaming("messages", [&] { return tokenizer.encode_chat(messages, options); });
  completion.answer({prompt}, "messages",
                    {"chatcmpl", "chat.completion", "chat.completion.chunk", text_of, log_probs});
}

}  // namespace treadle::server
