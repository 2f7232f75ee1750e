#include "text/chat_encoding.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "text/jinja/letters.h"
#include "text/unicode.h"

namespace treadle {
namespace {

using jinja::Rendering;
using tokenizers::Word;

bool has_bars(std::string_view token) {
  return (token.starts_with("<|") && token.ends_with("|>")) ||
         (token.starts_with("<｜") && token.ends_with("｜>"));
}

// As opposed to a word, a single sign or a run of spaces, which vocabularies also add.
bool could_be_marker(std::string_view token) {
  token = trim(token);
  return count_characters(token) > 1 && !jinja::is_alphanumeric(first_character(token).code);
}

// The flags of `part`, which must be a view of the rendering's text.
std::vector<bool>::const_iterator flags_of(const Rendering& rendering, std::string_view part) {
  return rendering.quoted.begin() + (part.data() - rendering.text.data());
}

bool has_quoted(const Rendering& rendering, std::string_view part) {
  const auto flags = flags_of(rendering, part);
  return std::find(flags, flags + std::ssize(part), true) != flags + std::ssize(part);
}

class ChatEncoder {
 public:
  ChatEncoder(const tokenizers::Pipeline& pipeline, const jinja::Template& source)
      : pipeline_(pipeline), source_(source) {}

  std::vector<int32_t> encode(const Rendering& raw) {
    extract(raw, /*starts_input=*/true, /*normalized=*/false, [&](Word part) {
      const Rendering normal = normalize(raw, part.text);
      extract(normal, part.starts_input, /*normalized=*/true, [&](Word gap) {
        const bool is_guarded = has_quoted(normal, gap.text);
        split_words(gap, pipeline_.splitters, [&](Word word) {
          is_guarded ? segment_as_text(word.text) : pipeline_.segmenter(word.text, ids_);
        });
      });
    });
    return std::move(ids_);
  }

 private:
  // Many models don't flag their markers as special: Qwen's <think>, or even DeepSeek's <｜User｜>.
  bool steers(int32_t id) {
    const auto token = pipeline_.added_tokens.vocabulary().token(id);
    if (!token) return false;
    const auto [entry, is_new] = steering_.try_emplace(id);
    if (is_new) {
      entry->second = pipeline_.added_tokens.is_special(id) || has_bars(*token) ||
                      (could_be_marker(*token) && source_.spells(*token));
    }
    return entry->second;
  }

  void extract(const Rendering& input, bool starts_input, bool normalized,
               tokenizers::WordVisitor visit) {
    const auto accepts = [&](int32_t id, std::string_view match) {
      return !has_quoted(input, match) || !steers(id);
    };
    pipeline_.added_tokens.extract({input.text, starts_input}, normalized, ids_, visit, accepts);
  }

  // Normalizers don't tell which bytes became which. That matters only if they change the text and
  // it then holds a token that steers; in that case each run is normalized apart.
  Rendering normalize(const Rendering& raw, std::string_view part) {
    Rendering normal{tokenizers::normalize(part, pipeline_.normalizers)};
    const auto flags = flags_of(raw, part);
    const auto end = flags + std::ssize(part);
    const bool is_mixed = std::find(flags, end, !*flags) != end;
    if (normal.text == part) {
      normal.quoted.assign(flags, end);
    } else if (!is_mixed || !holds_steering_token(normal.text)) {
      normal.quoted.assign(normal.text.size(), has_quoted(raw, part));
    } else {
      normal.text.clear();
      for (auto run = flags, next = flags; run != end; run = next) {
        next = std::find(run, end, !*run);
        normal.text +=
            normalize_run(part.substr(run - flags, next - run), run == flags, next == end);
        normal.quoted.resize(normal.text.size(), *run);
      }
    }
    return normal;
  }

  bool holds_steering_token(std::string_view normal) {
    bool found = false;
    const auto note = [&](int32_t id, std::string_view /*match*/) {
      found = found || steers(id);
      return false;
    };
    pipeline_.added_tokens.extract({normal}, /*normalized=*/true, ids_, [](Word) {}, note);
    return found;
  }

  // A digit stands in for each neighbour, so that what happens at a text's ends doesn't at a run's.
  std::string normalize_run(std::string_view run, bool is_first, bool is_last) const {
    const std::string before = is_first ? "" : "0";
    const std::string after = is_last ? "" : "0";
    const std::string head = tokenizers::normalize(before, pipeline_.normalizers);
    const std::string all =
        tokenizers::normalize(before + std::string(run) + after, pipeline_.normalizers);
    if (all.size() < head.size() + after.size() || !all.starts_with(head) ||
        !all.ends_with(after)) {
      return tokenizers::normalize(run, pipeline_.normalizers);
    }
    return all.substr(head.size(), all.size() - head.size() - after.size());
  }

  // A vocabulary may also list a special token as a plain piece, as Unigram's do. Then the word is
  // cut after the token's first character.
  void segment_as_text(std::string_view word) {
    const size_t earlier = ids_.size();
    pipeline_.segmenter(word, ids_);
    std::set<int32_t> found;
    for (const int32_t id : std::span(ids_).subspan(earlier)) {
      if (steers(id)) found.insert(id);
    }
    std::set<size_t> cuts;
    for (const int32_t id : found) {
      const std::string_view token = *pipeline_.added_tokens.vocabulary().token(id);
      for (size_t at = word.find(token); at != std::string::npos; at = word.find(token, at + 1)) {
        cuts.insert(at + first_character(token).size);
      }
    }
    if (cuts.empty()) return;
    cuts.insert(word.size());
    ids_.resize(earlier);
    size_t begin = 0;
    for (const size_t end : cuts) {
      pipeline_.segmenter(word.substr(begin, end - begin), ids_);
      begin = end;
    }
  }

  const tokenizers::Pipeline& pipeline_;
  const jinja::Template& source_;
  std::unordered_map<int32_t, bool> steering_;
  std::vector<int32_t> ids_;
};

}  // namespace

std::vector<int32_t> encode_rendering(const tokenizers::Pipeline& pipeline,
                                      const jinja::Template& source, const Rendering& rendering) {
  return ChatEncoder(pipeline, source).encode(rendering);
}

}  // namespace treadle
