#pragma once

#include <nanobind/nanobind.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "treadle/treadle.h"

// Values cross as plain Python data. The package has checked what comes in, and wraps what goes
// out in its own classes: a struct is a dict with its fields' names as keys.
namespace treadle::python {

namespace nb = nanobind;

std::string string_of(const nb::bytes& bytes);

// A key that is absent leaves its field at the default.
ModelOptions model_options(const nb::dict& values);
EncodeOptions encode_options(const nb::dict& values);
DecodingOptions decoding_options(const nb::dict& values);
TranslationOptions translation_options(const nb::dict& values);
TranscriptionOptions transcription_options(const nb::dict& values);
Transcript transcript_of(const nb::dict& values);

// `source` is a path as bytes, an array of float32 samples, or a tuple of a name and a function
// that reads at most so many bytes. The result borrows from it.
Audio audio_of(nb::handle source);

// Bytes that aren't UTF-8, as in a file's name, become escapes.
nb::object to_python(std::string_view text);
// A float32 NumPy array that shares the tensor's memory.
nb::object to_python(const Tensor& tensor);
nb::object to_python(const Result& result);
nb::object to_python(const Score& score);
nb::object to_python(const Word& word);
nb::object to_python(const Segment& segment);
nb::object to_python(const Transcript& transcript);
nb::object to_python(const SystemInfo& info);
nb::object to_python(const ModelInfo& info);

template <class T>
nb::object to_python(const std::vector<T>& items) {
  nb::list list;
  for (const T& item : items) list.append(to_python(item));
  return list;
}

template <class T>
nb::object to_python(const std::optional<T>& item) {
  return item ? to_python(*item) : nb::none();
}

}  // namespace treadle::python
