#include <variant>

#include "c_api/options.h"
#include "c_api/results.h"
#include "c_api/status.h"
#include "tasks/result_lines.h"
#include "tasks/runtime.h"
#include "treadle/encoder.h"
#include "treadle/generator.h"

using namespace treadle;
using namespace treadle::c_api;

struct treadle_model {
  std::variant<Translator, Generator, Transcriber, Encoder> task;
};

namespace {

// The caller's monitor, whose functions may be missing.
class Watch {
 public:
  explicit Watch(const treadle_monitor* given)
      : given_(given != nullptr ? *given : treadle_monitor{}) {}

  Monitor monitor() const {
    Monitor monitor;
    if (given_.cancelled != nullptr) {
      monitor.cancelled = [this] { return given_.cancelled(given_.context) != 0; };
    }
    if (given_.progress != nullptr) {
      monitor.progress = [this](double done, double total) { report(done, total); };
    }
    return monitor;
  }

  bool wants_text() const { return given_.text != nullptr; }

  void tell(size_t input, const std::string& piece) const {
    if (wants_text()) given_.text(given_.context, input, piece.c_str(), piece.size());
  }

  void report(double done, double total) const {
    if (given_.progress != nullptr) given_.progress(given_.context, done, total);
  }

 private:
  treadle_monitor given_;
};

treadle_model load(treadle_task task, const std::string& name, const ModelOptions& options,
                   const Monitor& monitor) {
  if (task == TREADLE_TRANSLATE) return {Translator(name, options, monitor)};
  if (task == TREADLE_GENERATE) return {Generator(name, options, monitor)};
  if (task == TREADLE_TRANSCRIBE) return {Transcriber(name, options, monitor)};
  if (task == TREADLE_EMBED) return {Encoder(name, options, monitor)};
  fail<ArgumentError>("task is {}, which is no treadle_task", static_cast<int>(task));
}

template <class Task>
const Task& task_of(const treadle_model* model, const char* needed) {
  const Task* task = std::get_if<Task>(&not_null(model, "model")->task);
  if (task == nullptr) fail<ArgumentError>("this needs a model that was loaded with {}", needed);
  return *task;
}

std::vector<std::string> strings_of(const char* const* texts, size_t count, const char* name) {
  std::vector<std::string> strings;
  for (size_t index = 0; index < count; ++index) {
    if (not_null(texts, name)[index] == nullptr) fail<ArgumentError>("{}[{}] is null", name, index);
    strings.emplace_back(texts[index]);
  }
  return strings;
}

treadle_results finished(const std::vector<Result>& results) {
  treadle_results made;
  for (const Result& result : results) {
    if (result.finish_reason == FinishReason::cancelled) fail_as_cancelled();
    made.texts.push_back({result.text, json_of(result)});
  }
  return made;
}

// All the streams advance together, while each is read in its turn.
treadle_results streamed(std::vector<TextStream> streams, const Watch& watch) {
  const Monitor monitor{.cancelled = watch.monitor().cancelled};
  std::vector<Result> results;
  for (TextStream& stream : streams) {
    while (const auto piece = stream.next(monitor)) watch.tell(results.size(), *piece);
    results.push_back(stream.result());
    if (results.back().finish_reason == FinishReason::cancelled) break;
    watch.report(static_cast<double>(results.size()), static_cast<double>(streams.size()));
  }
  return finished(results);
}

treadle_results transcribed(const treadle_model* model, const Audio& audio, const char* json,
                            const Watch& watch) {
  const auto [decoding, options] = read_speech_options(json);
  SegmentStream stream = task_of<Transcriber>(model, "TREADLE_TRANSCRIBE")
                             .stream(audio, decoding, options.transcription);
  while (const auto segment = stream.next(watch.monitor())) watch.tell(0, segment->text);
  const Transcript& transcript = stream.transcript();
  if (transcript.finish_reason == FinishReason::cancelled) fail_as_cancelled();
  return {{{options.format ? format_transcript(transcript, *options.format, options.subtitles)
                           : transcript.text,
            format_transcript(transcript, TranscriptFormat::json)}}};
}

// Sets `*output` to what `make` returns, or to null.
template <class T, class Make>
treadle_status set(T** output, const char* name, Make make) {
  return status_of([&] {
    *not_null(output, name) = nullptr;
    *output = new T(make());
  });
}

}  // namespace

treadle_status treadle_load(treadle_task task, const char* name, const char* options,
                            const treadle_monitor* monitor, treadle_model** model) {
  return set(model, "model", [&] {
    return load(task, not_null(name, "name"), read_model_options(options),
                Watch(monitor).monitor());
  });
}

void treadle_model_free(treadle_model* model) {
  delete model;
}

treadle_status treadle_translate(const treadle_model* model, const char* const* texts, size_t count,
                                 const char* options, const treadle_monitor* monitor,
                                 treadle_results** results) {
  return set(results, "results", [&] {
    const Watch watch(monitor);
    const auto [decoding, translation] = read_translation_options(options);
    treadle_results made = finished(
        task_of<Translator>(model, "TREADLE_TRANSLATE")
            .translate(strings_of(texts, count, "texts"), decoding, translation, watch.monitor()));
    for (size_t input = 0; input < count; ++input) watch.tell(input, made.texts[input].plain);
    return made;
  });
}

treadle_status treadle_generate(const treadle_model* model, const char* const* prompts,
                                size_t count, const char* options, const treadle_monitor* monitor,
                                treadle_results** results) {
  return set(results, "results", [&] {
    const Watch watch(monitor);
    const auto& generator = task_of<Generator>(model, "TREADLE_GENERATE");
    const DecodingOptions decoding = read_generation_options(options);
    const std::vector<std::string> texts = strings_of(prompts, count, "prompts");
    if (!watch.wants_text()) return finished(generator.generate(texts, decoding, watch.monitor()));
    std::vector<TextStream> streams;
    for (const std::string& text : texts) streams.push_back(generator.stream(text, decoding));
    return streamed(std::move(streams), watch);
  });
}

treadle_status treadle_chat(const treadle_model* model, const char* const* roles,
                            const char* const* contents, size_t count, const char* options,
                            const treadle_monitor* monitor, treadle_results** results) {
  return set(results, "results", [&] {
    const auto& generator = task_of<Generator>(model, "TREADLE_GENERATE");
    const auto [decoding, chat] = read_chat_options(options);
    const std::vector<std::string> speakers = strings_of(roles, count, "roles");
    std::vector<Message> messages;
    for (std::string& content : strings_of(contents, count, "contents")) {
      messages.push_back({speakers[messages.size()], std::move(content)});
    }
    return streamed({generator.stream_chat(messages, decoding, chat)}, Watch(monitor));
  });
}

treadle_status treadle_embed(const treadle_model* model, const char* const* texts, size_t count,
                             const char* options, const treadle_monitor* monitor,
                             treadle_results** results) {
  return set(results, "results", [&] {
    const Watch watch(monitor);
    check_embedding_options(options);
    return treadle_results{.embeddings =
                               task_of<Encoder>(model, "TREADLE_EMBED")
                                   .embed(strings_of(texts, count, "texts"), watch.monitor())};
  });
}

treadle_status treadle_transcribe_file(const treadle_model* model, const char* path,
                                       const char* options, const treadle_monitor* monitor,
                                       treadle_results** results) {
  return set(results, "results", [&] {
    return transcribed(model, std::filesystem::path(not_null(path, "path")), options,
                       Watch(monitor));
  });
}

treadle_status treadle_transcribe_samples(const treadle_model* model, const float* samples,
                                          size_t count, const char* options,
                                          const treadle_monitor* monitor,
                                          treadle_results** results) {
  return set(results, "results", [&] {
    if (count > 0) not_null(samples, "samples");
    return transcribed(model, std::span(samples, count), options, Watch(monitor));
  });
}
