// The token-level tasks, for treadle.compat.ctranslate2.

#include <nanobind/stl/pair.h>
#include <nanobind/stl/variant.h>

#include <atomic>

#include "arrays.h"
#include "bindings.h"
#include "core/platform/write_file.h"
#include "tasks/devices.h"
#include "tasks/tokens/encoding.h"
#include "tasks/tokens/generation.h"
#include "tasks/tokens/translation.h"
#include "tasks/tokens/whisper.h"
#include "token_conversions.h"

namespace treadle::python {
namespace {

using ctranslate2::Files;
using tokens::Heard;
using tokens::Ids;
using tokens::Kind;
using tokens::Options;
using Sequences = std::vector<tokens::Sequence>;
using TokenLists = std::vector<tokens::Tokens>;

std::atomic<uint64_t> models_loaded = 0;

struct NumberedModel : tokens::TokenModel {
  using TokenModel::TokenModel;

  const uint64_t number = ++models_loaded;  // unlike an address, it is never used again
};

Kind kind_named(const std::string& name) {
  static const std::map<std::string, Kind> kinds{
      {"translator", Kind::translator}, {"generator", Kind::generator},
      {"encoder", Kind::encoder},       {"whisper", Kind::whisper},
      {"wav2vec2", Kind::wav2vec2},     {"wav2vec2_bert", Kind::wav2vec2_bert}};
  return kinds.at(name);
}

// Does `work(monitor)` without the GIL.
template <class Work>
auto watched(nb::handle watch, const Work& work) {
  const Monitor monitor = monitor_of(watch);
  return without_gil([&] { return work(monitor); });
}

void open_files(Files* files, const nb::bytes& folder, const std::optional<nb::dict>& given) {
  if (!given) {
    new (files) Files(Files::in_folder(string_of(folder)));
    return;
  }
  std::map<std::string, std::string> contents;
  for (const auto [name, bytes] : *given) {
    contents.emplace(nb::cast<std::string>(name), string_of(nb::cast<nb::bytes>(bytes)));
  }
  new (files) Files(Files::in_memory(string_of(folder), std::move(contents)));
}

void load_model(NumberedModel* model, const Files& files, const std::string& kind, Device device,
                const std::string& compute_type, int threads) {
  without_gil(
      [&] { new (model) NumberedModel(files, kind_named(kind), {device, compute_type, threads}); });
}

nb::dict facts_of(const NumberedModel& model) {
  nb::dict facts;
  facts["weight_type"] = to_python(name_of(model.weight_type));
  if (model.stored.kind != Kind::whisper) return facts;
  facts["multilingual"] = model.stored.multilingual;
  facts["mel_bins"] = model.model().spec.mel_bins;
  facts["languages"] = tokens::count_languages(model);
  return facts;
}

template <bool scores>
nb::object answer_file(NumberedModel& model, const nb::bytes& source,
                       const std::optional<nb::bytes>& target, const nb::bytes& output,
                       const nb::dict& values, nb::handle watch) {
  const Options options = token_options(values, model);
  const tokens::LineFormat format = line_format(values);
  const std::string source_path = string_of(source);
  const std::string output_path = string_of(output);
  const auto target_path = target ? std::optional(string_of(*target)) : std::nullopt;
  tokens::Totals totals;
  watched(watch, [&](const Monitor& monitor) {
    LineReader sources(source_path);
    std::optional<LineReader> targets;
    if (target_path) targets.emplace(*target_path);
    platform::write_file(output_path, [&](platform::Append append) {
      totals = scores
                   ? score_lines(model, sources, targets.value(), append, options, format, monitor)
                   : translate_lines(model, sources, targets ? &*targets : nullptr, append, options,
                                     format, monitor);
    });
  });
  return nb::make_tuple(totals.tokens, totals.examples, totals.milliseconds);
}

// A method that takes these inputs, then the options and a watch.
template <auto task, class... Inputs>
auto with_options() {
  return [](NumberedModel& model, const Inputs&... inputs, const nb::dict& values,
            nb::handle watch) {
    const Options options = token_options(values, model);
    return results_of(watched(
        watch, [&](const Monitor& monitor) { return task(model, inputs..., options, monitor); }));
  };
}

// The same without options, for results that have a caster.
template <auto task, class... Inputs>
auto plain() {
  return [](NumberedModel& model, const Inputs&... inputs, nb::handle watch) {
    return watched(watch, [&](const Monitor& monitor) { return task(model, inputs..., monitor); });
  };
}

nb::object encode(NumberedModel& model, const Sequences& sequences, const std::vector<Ids>& types,
                  int64_t width, nb::handle watch) {
  const auto [states, pooled] = watched(watch, [&](const Monitor& monitor) {
    return tokens::encode(model, sequences, types, width, monitor);
  });
  return nb::make_tuple(array_of(states), array_of(pooled));
}

nb::object align(NumberedModel& model, const Heard& heard, const Ids& start,
                 const std::vector<Ids>& texts, const std::vector<int64_t>& frames,
                 int filter_width, nb::handle watch) {
  nb::list results;
  for (const auto& [path, probabilities] : watched(watch, [&](const Monitor& monitor) {
         return tokens::align(model, heard, start, texts, frames, filter_width, monitor);
       })) {
    results.append(nb::make_tuple(path, probabilities));
  }
  return results;
}

}  // namespace

void bind_tokens(nb::module_ module) {
  module.def("choose_device", [](const std::string& name) {
    return without_gil([&] { return choose_device(name); });
  });
  // Once its values are there, since the array interfaces' readers wait for no stream of ours.
  module.def("address", [](const Tensor& x) {
    if (!x.device().is_cpu()) without_gil([&] { synchronize(x.device()); });
    return reinterpret_cast<uintptr_t>(x.data());
  });
  nb::class_<Files>(module, "Files").def("__init__", open_files, nb::arg(), nb::arg().none());
  const nb::class_<Heard> heard(module, "Heard");
  nb::class_<NumberedModel>(module, "Model")
      .def("__init__", load_model)
      .def_ro("number", &NumberedModel::number)
      .def("facts", facts_of)
      .def("translate", with_options<tokens::translate, TokenLists, TokenLists>())
      .def("score_pairs", with_options<tokens::score_pairs, TokenLists, TokenLists>())
      .def("translate_file", &answer_file<false>, nb::arg(), nb::arg().none(), nb::arg(), nb::arg(),
           nb::arg())
      .def("score_file", &answer_file<true>)
      .def("generate", with_options<tokens::generate, TokenLists>())
      .def("score", with_options<tokens::score, TokenLists>())
      .def("forward", plain<tokens::forward, Sequences, int64_t, bool>())
      .def("encode", encode)
      .def("encode_audio", plain<tokens::encode_audio, Tensor>())
      .def("listen", plain<tokens::listen, Tensor>())
      .def("transcribe", with_options<tokens::transcribe, Heard, Sequences>())
      .def("detect_language", plain<tokens::detect_language, Heard>())
      .def("align", align);
}

}  // namespace treadle::python
