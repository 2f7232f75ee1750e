// The flags of the commands that take text.

#include <fmt/core.h>

#include "flags/flags.h"
#include "flags/shared.h"
#include "flags/values.h"
#include "tokenized.h"

namespace treadle::cli {
namespace {

Flag input_flag(Arguments& arguments) {
  return {"FILE", positional, "Text in UTF-8 or UTF-16; stdin if absent",
          into(arguments.input, read_name)};
}

Flags ending_flags(DecodingOptions& options) {
  return {
      {"--stop", "TEXT", "End the output just before this text; may be repeated",
       [&options](const std::string& text) { options.stop.push_back(read_stop(text)); }},
      {"--end-tokens", "ID,...", "End at these token ids, and not at the model's",
       into(options.end_tokens, read_token_ids)},
  };
}

Flags language_flags(TranslationOptions& options) {
  return {
      {"--from", "CODE", "The source language, such as en",
       into(options.source_language, read_text)},
      {"--to", "CODE", "The target language, such as de", into(options.target_language, read_text)},
      {"--prompt", "TEXT", "Put before each line, in place of what the languages add",
       into(options.prompt, read_text)},
  };
}

Flags hypothesis_flags(Arguments& arguments) {
  TranslationOptions& options = arguments.translation;
  return {
      {"--num-hypotheses", "N", "Print N lines for each input, best first",
       into(arguments.decoding.num_hypotheses, integer_from(1))},
      switch_flag("--alternatives", "Let those differ in their first token after any prefix",
                  arguments.decoding.alternatives),
      {"--target-prefixes", "FILE", "Its lines are how the translations begin",
       into(arguments.second_input, read_name)},
      {"--prefix-bias", "P", "Favour each prefix so much, below 1, and don't force it",
       into(options.prefix_bias, read_non_negative)},
      {"--coverage-penalty", "X", "Penalize source tokens that get little attention",
       into(options.coverage_penalty, read_number)},
      switch_flag("--replace-unknowns", "Print the most attended source token for an unknown one",
                  options.replace_unknowns),
      switch_flag("--use-vocabulary-map", "Choose among the tokens that the model's vmap.txt lists",
                  options.use_vocabulary_map),
  };
}

// Their values are only noted here, and read once the mode is certain.
Section tokenized_section(Arguments& arguments, std::span<const TokenizedFlag> search_flags) {
  Section section{
      "Lines of tokens, as in ct2-translator (for a CTranslate2 model)", {}, "--tokenized"};
  for (const auto flags : {tokenized_common_flags(), search_flags}) {
    for (const TokenizedFlag& flag : flags) {
      const auto note = [&arguments, &flag](const std::string& text) {
        arguments.tokenized_values.emplace_back(flag.name, text);
      };
      section.flags.push_back({flag.name, flag.placeholder, flag.description, note});
    }
  }
  section.flags.push_back(
      switch_flag("--log_profiling", "The same as --profile", arguments.profile));
  return section;
}

Sections generator_sections(Arguments& arguments, const Flags& main) {
  DecodingOptions& decoding = arguments.decoding;
  const Flag draft_tokens{
      "--draft-tokens", "N",
      fmt::format("The most tokens to guess at once ({})", decoding.draft_tokens),
      into(decoding.draft_tokens, integer_from(0))};
  return {
      {main_heading, main},
      model_section(arguments),
      decoding_section(decoding, ending_flags(decoding)),
      speed_section(arguments.model_options, decoding.prompt_lookup, {draft_tokens}),
  };
}

}  // namespace

Sections translate_flags(Arguments& arguments) {
  const Flags own{
      input_flag(arguments),
      switch_flag("--no-split", "Don't split lines into sentences for Marian, M2M-100 and NLLB",
                  arguments.translation.split_sentences, false),
  };
  DecodingOptions& decoding = arguments.decoding;
  return {
      {main_heading, joined(language_flags(arguments.translation), own)},
      model_section(arguments),
      decoding_section(decoding, joined(ending_flags(decoding), hypothesis_flags(arguments))),
      tokenized_section(arguments, tokenized_search_flags()),
  };
}

Sections score_flags(Arguments& arguments) {
  const Flags own{
      input_flag(arguments),
      {"--target", "FILE", "Score its lines as translations of FILE's lines",
       into(arguments.second_input, read_name)},
  };
  return {
      {main_heading, joined(own, language_flags(arguments.translation))},
      model_section(arguments),
      tokenized_section(arguments, {}),
  };
}

Sections generate_flags(Arguments& arguments) {
  const Flag prompt{"PROMPT", positional, "The text to continue; all of stdin if absent",
                    into(arguments.prompt, read_text)};
  return generator_sections(arguments, {prompt});
}

Sections chat_flags(Arguments& arguments) {
  const Flags own{
      {"--system", "TEXT", "The system message", into(arguments.system_message, read_text)},
      {"--chat-template", "FILE", "A Jinja chat template, in place of the model's",
       into(arguments.chat.chat_template, read_name)},
      {"--variables", "JSON", "For the template, such as {\"enable_thinking\": false}",
       into(arguments.chat.variables, read_text)},
  };
  return generator_sections(arguments, own);
}

Sections embed_flags(Arguments& arguments) {
  return {{main_heading, {input_flag(arguments)}}, model_section(arguments)};
}

Sections classify_flags(Arguments& arguments) {
  const Flag pairs{"--pairs", "FILE", "Its lines are the second texts of FILE's lines",
                   into(arguments.second_input, read_name)};
  return {{main_heading, {input_flag(arguments), pairs}}, model_section(arguments)};
}

Sections rerank_flags(Arguments& arguments) {
  const Flag query{"--query", "TEXT", "What the lines should answer",
                   into(arguments.query, read_text), Flag::required};
  return {{main_heading, {input_flag(arguments), query}}, model_section(arguments)};
}

}  // namespace treadle::cli
