#include "text/chat_template.h"

#include "core/errors.h"
#include "core/platform/files.h"
#include "formats/json.h"
#include "formats/model_folder.h"
#include "text/jinja/budget.h"
#include "text/jinja/template.h"
#include "text/tokenizers/settings.h"

namespace treadle {
namespace {

// From a string, or a list of templates with names.
std::string default_template(const Json& entry) {
  if (!entry.is_array()) return entry.value_or<std::string>("");
  for (const Json& named : entry.elements()) {
    if (named["name"].as<std::string>() == "default") return named["template"].as<std::string>();
  }
  fail<ArgumentError>("{}: no chat template is named \"default\"; give one as chat_template",
                      entry.origin());
}

}  // namespace

ChatTemplate::ChatTemplate(const std::filesystem::path& folder,
                           const tokenizers::Settings& settings)
    : tokens_(settings.tokens_by_role()) {
  try {
    read(folder, settings);
  } catch (const Error&) {
    error_ = std::current_exception();
  }
}

void ChatTemplate::read(const std::filesystem::path& folder, const tokenizers::Settings& settings) {
  std::error_code ignored;
  if (const auto file = folder / chat_template_file; std::filesystem::exists(file, ignored)) {
    source_ = platform::read_file(file, jinja::max_template_bytes);
    if (constexpr std::string_view mark = "\uFEFF"; source_.starts_with(mark)) {
      source_.erase(0, mark.size());
    }
    origin_ = file.string();
    return;
  }
  Json entry = settings["chat_template"];
  if (entry.is_null()) {
    entry = Json::read_if_present(folder / older_chat_template_file)["chat_template"];
  }
  source_ = default_template(entry);
  origin_ = entry.origin() + ": chat_template";
}

std::shared_ptr<const jinja::Template> ChatTemplate::parsed() const {
  if (error_) std::rethrow_exception(error_);
  if (source_.empty()) return nullptr;
  const std::lock_guard lock(mutex_);
  if (!parsed_) parsed_ = std::make_shared<const jinja::Template>(source_, origin_);
  return parsed_;
}

}  // namespace treadle
