#include "conversions.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cstring>

#include "dict_keys.h"
#include "interpreter.h"

namespace treadle::python {
namespace {

using namespace nb::literals;

void read_bytes(const nb::dict& values, const char* key, std::string& field) {
  if (values.contains(key)) field = string_of(nb::cast<nb::bytes>(values[key]));
}

void read_named_bytes(const nb::dict& values, const char* key,
                      std::map<std::string, std::string>& field) {
  if (!values.contains(key)) return;
  for (const auto [name, bytes] : nb::cast<nb::dict>(values[key])) {
    field[nb::cast<std::string>(name)] = string_of(nb::cast<nb::bytes>(bytes));
  }
}

nb::list pairs_of(std::span<const TokenLogProb> tokens) {
  nb::list pairs;
  for (const auto [token_id, log_prob] : tokens) pairs.append(nb::make_tuple(token_id, log_prob));
  return pairs;
}

template <class... Fields>
nb::object record(Fields&&... fields) {
  return nb::handle(reinterpret_cast<PyObject*>(&PyDict_Type))(std::forward<Fields>(fields)...);
}

// The fields that words and segments share.
template <class Timed>
Timed timed_text_of(const nb::dict& values) {
  Timed timed;
  read(values, "start", timed.start);
  read(values, "end", timed.end);
  read(values, "text", timed.text);
  return timed;
}

Segment segment_of(const nb::dict& values) {
  auto segment = timed_text_of<Segment>(values);
  read(values, "token_ids", segment.token_ids);
  read(values, "average_log_prob", segment.average_log_prob);
  read(values, "no_speech_prob", segment.no_speech_prob);
  read(values, "temperature", segment.temperature);
  for (const nb::dict& word : nb::cast<std::vector<nb::dict>>(values["words"])) {
    segment.words.push_back(timed_text_of<Word>(word));
    read(word, "probability", segment.words.back().probability);
  }
  return segment;
}

AudioBytes audio_bytes(nb::handle reader, const nb::bytes& name) {
  const auto fill = [reader](std::span<std::byte> buffer) {
    const WithGil held;
    const auto bytes = nb::cast<nb::bytes>(call(reader, nb::make_tuple(buffer.size())));
    const size_t count = std::min(bytes.size(), buffer.size());
    std::memcpy(buffer.data(), bytes.data(), count);
    return count;
  };
  return {.read = fill, .name = string_of(name)};
}

nb::object array_or_none(const Tensor& tensor) {
  return tensor.defined() ? to_python(tensor) : nb::none();
}

std::function<bool(const TokenEvent&)> token_callback(nb::handle function) {
  return [kept = keep_alive(function)](const TokenEvent& event) {
    const Tensor logits =
        event.logits.empty() ? Tensor() : Tensor::of(event.logits, {std::ssize(event.logits)});
    const WithGil held;
    const nb::object fields = record(
        "input"_a = event.input, "hypothesis"_a = event.hypothesis, "step"_a = event.step,
        "token_id"_a = event.token_id, "log_prob"_a = event.log_prob, "is_last"_a = event.is_last,
        "text"_a = to_python(event.text), "logits"_a = array_or_none(logits),
        "top_log_probs"_a = pairs_of(event.top_log_probs));
    return nb::cast<bool>(call(kept.get(), nb::make_tuple(fields)));
  };
}

}  // namespace

std::string string_of(const nb::bytes& bytes) {
  return {bytes.c_str(), bytes.size()};
}

ModelOptions model_options(const nb::dict& values) {
  ModelOptions options;
  read(values, "device", options.device);
  read(values, "compute_type", options.compute_type);
  read(values, "threads", options.threads);
  read_bytes(values, "adapter", options.adapter);
  read_bytes(values, "tokenizer", options.tokenizer);
  read(values, "cache_bytes", options.cache_bytes);
  read_bytes(values, "draft_model", options.draft_model);
  read(values, "tensor_parallel", options.tensor_parallel);
  read_named_bytes(values, "adapters", options.adapters);
  read_named_bytes(values, "files", options.files);
  return options;
}

EncodeOptions encode_options(const nb::dict& values) {
  EncodeOptions options;
  read(values, "add_special_tokens", options.add_special_tokens);
  read(values, "target", options.target);
  read(values, "max_tokens", options.max_tokens);
  return options;
}

DecodingOptions decoding_options(const nb::dict& values) {
  DecodingOptions options;
  read(values, "beam_size", options.beam_size);
  read(values, "max_new_tokens", options.max_new_tokens);
  read(values, "min_new_tokens", options.min_new_tokens);
  read(values, "temperature", options.temperature);
  read(values, "top_k", options.top_k);
  read(values, "top_p", options.top_p);
  read(values, "seed", options.seed);
  read(values, "length_penalty", options.length_penalty);
  read(values, "repetition_penalty", options.repetition_penalty);
  read(values, "frequency_penalty", options.frequency_penalty);
  read(values, "presence_penalty", options.presence_penalty);
  read(values, "logit_bias", options.logit_bias);
  read(values, "no_repeat_ngram_size", options.no_repeat_ngram_size);
  read(values, "suppress_tokens", options.suppress_tokens);
  read(values, "suppress_sequences", options.suppress_sequences);
  read(values, "patience", options.patience);
  read(values, "stop", options.stop);
  read(values, "end_tokens", options.end_tokens);
  read(values, "allowed_tokens", options.allowed_tokens);
  read(values, "num_hypotheses", options.num_hypotheses);
  read(values, "alternatives", options.alternatives);
  read(values, "min_alternative_prob", options.min_alternative_prob);
  read(values, "static_prompt", options.static_prompt);
  read(values, "return_end_token", options.return_end_token);
  read(values, "return_log_probs", options.return_log_probs);
  read(values, "return_logits", options.return_logits);
  read(values, "top_log_probs", options.top_log_probs);
  read(values, "adapter", options.adapter);
  read(values, "reuse_prefix", options.reuse_prefix);
  read(values, "prompt_lookup", options.prompt_lookup);
  read(values, "draft_tokens", options.draft_tokens);
  if (values.contains("on_token")) options.on_token = token_callback(values["on_token"]);
  if (values.contains("policy")) {
    const bool is_first = nb::cast<std::string>(values["policy"]) == "transformers";
    options.policy = is_first ? SearchPolicy::transformers : SearchPolicy::ctranslate2;
  }
  if (values.contains("early_stopping")) {
    const nb::object value = values["early_stopping"];
    options.early_stopping = nb::isinstance<nb::str>(value) ? EarlyStopping::never
                             : nb::cast<bool>(value)        ? EarlyStopping::eager
                                                            : EarlyStopping::heuristic;
  }
  return options;
}

TranslationOptions translation_options(const nb::dict& values) {
  TranslationOptions options;
  read(values, "source_language", options.source_language);
  read(values, "target_language", options.target_language);
  read(values, "prompt", options.prompt);
  read(values, "split_sentences", options.split_sentences);
  read(values, "target_prefix", options.target_prefixes);
  read(values, "prefix_bias", options.prefix_bias);
  read(values, "coverage_penalty", options.coverage_penalty);
  read(values, "use_vocabulary_map", options.use_vocabulary_map);
  read(values, "replace_unknowns", options.replace_unknowns);
  read(values, "return_attention", options.return_attention);
  return options;
}

TranscriptionOptions transcription_options(const nb::dict& values) {
  TranscriptionOptions options;
  read(values, "language", options.language);
  read(values, "prompt", options.prompt);
  read(values, "timestamps", options.timestamps);
  read(values, "word_timestamps", options.word_timestamps);
  read(values, "skip_silence", options.skip_silence);
  read(values, "condition_on_previous_text", options.condition_on_previous_text);
  read(values, "fallback_temperatures", options.fallback_temperatures);
  read(values, "compression_ratio_threshold", options.compression_ratio_threshold);
  read(values, "log_prob_threshold", options.log_prob_threshold);
  read(values, "no_speech_threshold", options.no_speech_threshold);
  std::string task;
  read(values, "task", task);
  if (task == "translate") options.task = SpeechTask::translate;
  return options;
}

Transcript transcript_of(const nb::dict& values) {
  Transcript transcript;
  read(values, "text", transcript.text);
  read(values, "language", transcript.language);
  read(values, "duration", transcript.duration);
  const auto reason_name = nb::cast<std::string>(values["finish_reason"]);
  for (const FinishReason reason : {FinishReason::length, FinishReason::cancelled}) {
    if (name_of(reason) == reason_name) transcript.finish_reason = reason;
  }
  for (const nb::dict& segment : nb::cast<std::vector<nb::dict>>(values["segments"])) {
    transcript.segments.push_back(segment_of(segment));
  }
  return transcript;
}

Audio audio_of(nb::handle source) {
  if (nb::isinstance<nb::bytes>(source)) {
    return std::filesystem::path(string_of(nb::borrow<nb::bytes>(source)));
  }
  if (nb::isinstance<nb::tuple>(source)) {
    const auto pair = nb::borrow<nb::tuple>(source);
    return audio_bytes(pair[1].ptr(), nb::cast<nb::bytes>(pair[0]));
  }
  using Samples = nb::ndarray<const float, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
  const auto samples = nb::cast<Samples>(source, /*convert=*/false);
  return std::span<const float>(samples.data(), samples.size());
}

nb::object to_python(std::string_view text) {
  PyObject* decoded = PyUnicode_DecodeUTF8(text.data(), text.size(), "backslashreplace");
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal(decoded);
}

nb::object to_python(const Tensor& tensor) {
  const nb::capsule owner(new Tensor(tensor),
                          [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  return nb::cast(nb::ndarray<nb::numpy, float>(tensor.data<float>(), shape.size(), shape.data(),
                                                owner, tensor.strides().begin()));
}

nb::object to_python(const Result& result) {
  nb::list likeliest;
  for (const auto& tokens : result.top_log_probs) likeliest.append(pairs_of(tokens));
  const auto [prompt, cached, drafted, accepted, preemptions] = result.usage;
  return record("text"_a = to_python(result.text), "token_ids"_a = result.token_ids,
                "score"_a = result.score,
                "finish_reason"_a = to_python(name_of(result.finish_reason)),
                "log_probs"_a = result.log_probs, "logits"_a = array_or_none(result.logits),
                "attention"_a = array_or_none(result.attention), "source_ids"_a = result.source_ids,
                "others"_a = to_python(result.others), "top_log_probs"_a = likeliest,
                "usage"_a = nb::make_tuple(prompt, cached, drafted, accepted, preemptions));
}

nb::object to_python(const Score& score) {
  return record("token_ids"_a = score.token_ids, "log_probs"_a = score.log_probs);
}

nb::object to_python(const Word& word) {
  return record("start"_a = word.start, "end"_a = word.end, "text"_a = to_python(word.text),
                "probability"_a = word.probability);
}

nb::object to_python(const Segment& segment) {
  return record("start"_a = segment.start, "end"_a = segment.end,
                "text"_a = to_python(segment.text), "token_ids"_a = segment.token_ids,
                "words"_a = to_python(segment.words),
                "average_log_prob"_a = segment.average_log_prob,
                "no_speech_prob"_a = segment.no_speech_prob, "temperature"_a = segment.temperature);
}

nb::object to_python(const Transcript& transcript) {
  return record("text"_a = to_python(transcript.text), "language"_a = transcript.language,
                "duration"_a = transcript.duration, "segments"_a = to_python(transcript.segments),
                "finish_reason"_a = to_python(name_of(transcript.finish_reason)));
}

nb::object to_python(const SystemInfo& info) {
  return record("version"_a = info.version, "cpu_isa"_a = info.cpu_isa,
                "cpu_isas"_a = info.cpu_isas, "threads"_a = info.threads,
                "devices"_a = info.devices, "compute_types"_a = info.compute_types,
                "gpus"_a = info.gpus);
}

nb::object to_python(const ModelInfo& info) {
  return record("folder"_a = nb::bytes(info.folder.data(), info.folder.size()),
                "family"_a = info.family, "task"_a = info.task, "parameters"_a = info.parameters,
                "weight_bytes"_a = info.weight_bytes, "stored_dtypes"_a = info.stored_dtypes,
                "width"_a = info.width, "heads"_a = info.heads,
                "encoder_layers"_a = info.encoder_layers, "decoder_layers"_a = info.decoder_layers,
                "vocabulary_size"_a = info.vocabulary_size, "max_positions"_a = info.max_positions,
                "converted_to"_a = to_python(info.converted_to));
}

}  // namespace treadle::python
