#include "tasks/speech/cues.h"

#include <algorithm>
#include <span>
#include <utility>

#include "core/errors.h"
#include "tasks/speech/words.h"
#include "text/unicode.h"

namespace treadle {
namespace {

int64_t character_count(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

// Shares the segment's time among its characters.
std::vector<Word> estimate_words(const Segment& segment) {
  const std::string text = single_spaced(segment.text);
  const auto time_at = [&](size_t offset) {
    return segment.start + (segment.end - segment.start) * static_cast<double>(offset) /
                               static_cast<double>(text.size());
  };
  std::vector<Word> words;
  for (size_t offset = 0; offset < text.size();) {
    const size_t space = text[offset] == ' ' ? 1 : 0;
    const size_t size = space + first_character(std::string_view(text).substr(offset + space)).size;
    const std::string piece = text.substr(offset, size);
    if (words.empty() || starts_word(words.back().text, piece)) {
      words.push_back({.start = time_at(offset)});
    }
    offset += size;
    words.back().text += piece;
    words.back().end = time_at(offset);
  }
  return words;
}

struct Layout {
  std::vector<std::string> lines;
  size_t words = 0;
};

// Lays out as many of the words as one cue holds, and at least one.
Layout fill_cue(std::span<const Word> words, const SubtitleOptions& options) {
  Layout layout{.lines = {""}};
  for (const Word& word : words) {
    std::string longer = single_spaced(layout.lines.back() + word.text);
    if (options.max_line_width == 0 || layout.lines.back().empty() ||
        character_count(longer) <= options.max_line_width) {
      layout.lines.back() = std::move(longer);
    } else if (std::ssize(layout.lines) == options.max_lines) {
      break;
    } else {
      layout.lines.push_back(single_spaced(word.text));
    }
    ++layout.words;
  }
  return layout;
}

// Ends the cue with a clause if that leaves it half full, and leaves no word or two on their own.
size_t words_for_cue(std::span<const Word> words, const SubtitleOptions& options) {
  constexpr size_t shortest_rest = 3;
  const size_t most = fill_cue(words, options).words;
  if (most == words.size()) return most;
  for (size_t count = most; 2 * count >= most; --count) {
    if (ends_clause(words[count - 1].text)) return count;
  }
  return words.size() - most < shortest_rest ? std::min(most, (words.size() + 1) / 2) : most;
}

// Those that aren't blank. The first has a space before it if the segment's text has, so that it
// can follow another segment's.
std::vector<Word> words_of(const Segment& segment) {
  std::vector<Word> words = segment.words.empty() ? estimate_words(segment) : segment.words;
  std::erase_if(words, [](const Word& word) { return single_spaced(word.text).empty(); });
  if (!words.empty() && trim_start(segment.text).size() < segment.text.size()) {
    words.front().text.insert(0, 1, ' ');
  }
  return words;
}

// Whisper may end a segment a word or two into a clause. Alone, those would flash by unread.
bool leads_into(std::span<const Word> words, const std::vector<Word>& next) {
  constexpr double time_to_read = 1;
  constexpr double longest_pause = 0.5;
  return !next.empty() && !ends_clause(words.back().text) &&
         words.back().end - words.front().start < time_to_read &&
         next.front().start - words.back().end < longest_pause;
}

// As where a program has stripped or translated the texts of segments.
bool would_run_together(std::string_view word, std::string_view next) {
  return !starts_word(word, next) && !is_unspoken(next.substr(0, first_character(next).size));
}

}  // namespace

std::vector<Cue> make_cues(const std::vector<Segment>& segments, const SubtitleOptions& options) {
  constexpr double shortest_cue = 0.01;
  if (options.max_line_width < 0 || options.max_lines < 0) {
    fail<ArgumentError>("max_line_width is {} and max_lines is {}, but neither may be negative",
                        options.max_line_width, options.max_lines);
  }
  std::vector<Cue> cues;
  std::vector<Word> next = segments.empty() ? std::vector<Word>() : words_of(segments.front());
  for (size_t index = 1; index <= segments.size(); ++index) {
    const std::vector<Word> words = std::exchange(
        next, index < segments.size() ? words_of(segments[index]) : std::vector<Word>());
    for (std::span<const Word> rest = words; !rest.empty();) {
      const std::span<const Word> shown = rest.first(words_for_cue(rest, options));
      if (shown.size() == rest.size() && leads_into(shown, next)) {
        std::string& first = next.front().text;
        if (would_run_together(shown.back().text, first)) first.insert(0, 1, ' ');
        next.insert(next.begin(), shown.begin(), shown.end());
        break;
      }
      const double start = std::max(shown.front().start, cues.empty() ? 0 : cues.back().end);
      cues.push_back({start, std::max(shown.back().end, start + shortest_cue),
                      fill_cue(shown, options).lines});
      rest = rest.subspan(shown.size());
    }
  }
  return cues;
}

std::string single_spaced(std::string_view text) {
  std::string line;
  bool after_space = false;
  while (!text.empty()) {
    const Character character = first_character(text);
    text.remove_prefix(character.size);
    const bool space = character.code < U' ' || is_space(character.code);
    if (!space && after_space && !line.empty()) line += ' ';
    if (!space) append_utf8(line, character.code);
    after_space = space;
  }
  return line;
}

}  // namespace treadle
