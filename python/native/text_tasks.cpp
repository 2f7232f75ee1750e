#include <array>

#include "bindings.h"
#include "chat.h"

namespace treadle::python {
namespace {

template <class Task>
nb::class_<Task> bind_reloadable(nb::module_& module, const char* name) {
  return bind_task<Task>(module, name)
      .def("unload", [](Task& self) { without_gil([&] { self.unload(); }); })
      .def("reload", [](Task& self) { without_gil([&] { self.reload(); }); })
      .def("is_loaded", &Task::is_loaded);
}

int64_t translate_file(const Translator& self, const nb::bytes& source, const nb::bytes& output,
                       const nb::dict& values, nb::handle watch) {
  const std::array paths{string_of(source), string_of(output)};
  const DecodingOptions decoding = decoding_options(values);
  const TranslationOptions options = translation_options(values);
  const Monitor monitor = monitor_of(watch);
  return without_gil(
      [&] { return self.translate_file(paths[0], paths[1], decoding, options, monitor); });
}

int64_t score_file(const Translator& self, const nb::bytes& source, const nb::bytes& target,
                   const nb::bytes& output, const nb::dict& values, nb::handle watch) {
  const std::array paths{string_of(source), string_of(target), string_of(output)};
  const TranslationOptions options = translation_options(values);
  const Monitor monitor = monitor_of(watch);
  return without_gil(
      [&] { return self.score_file(paths[0], paths[1], paths[2], options, monitor); });
}

void bind_translator(nb::module_& module) {
  bind_reloadable<Translator>(module, "Translator")
      .def("translate_file", translate_file)
      .def("score_file", score_file)
      .def(
          "translate",
          [](const Translator& self, const Texts& texts, const nb::dict& values, nb::handle watch) {
            const DecodingOptions decoding = decoding_options(values);
            const TranslationOptions options = translation_options(values);
            return run(watch, [&](const Monitor& monitor) {
              return self.translate(texts, decoding, options, monitor);
            });
          })
      .def("score",
           [](const Translator& self, const Texts& sources, const Texts& targets,
              const nb::dict& values, nb::handle watch) {
             const TranslationOptions options = translation_options(values);
             return run(watch, [&](const Monitor& monitor) {
               return self.score(sources, targets, options, monitor);
             });
           })
      .def("logits", [](const Translator& self, const TokenIds& source_ids,
                        const TokenIds& decoder_ids, nb::handle watch) {
        return run(watch, [&](const Monitor& monitor) {
          return self.logits(source_ids, decoder_ids, monitor);
        });
      });
}

void bind_generator(nb::module_& module) {
  nb::class_<TextStream>(module, "TextStream")
      .def("next",
           [](TextStream& self, nb::handle watch) {
             return run(watch, [&](const Monitor& monitor) { return self.next(monitor); });
           })
      .def("result", [](const TextStream& self) { return to_python(self.result()); });

  bind_reloadable<Generator>(module, "Generator")
      .def("generate",
           [](const Generator& self, const Texts& prompts, const nb::dict& values,
              nb::handle watch) {
             const DecodingOptions decoding = decoding_options(values);
             return run(watch, [&](const Monitor& monitor) {
               return self.generate(prompts, decoding, monitor);
             });
           })
      .def("stream",
           [](const Generator& self, const std::string& prompt, const nb::dict& values) {
             const DecodingOptions decoding = decoding_options(values);
             return without_gil([&] { return self.stream(prompt, decoding); });
           })
      .def("stream_chat",
           [](const Generator& self, const NativeChat& chat, const nb::dict& values) {
             const DecodingOptions decoding = decoding_options(values);
             return without_gil([&] {
               return self.stream_chat(messages_of(chat), decoding, chat_options_of(chat));
             });
           })
      .def("score",
           [](const Generator& self, const Texts& texts, nb::handle watch) {
             return run(watch, [&](const Monitor& monitor) { return self.score(texts, monitor); });
           })
      .def("logits", [](const Generator& self, const TokenIds& ids, nb::handle watch) {
        return run(watch, [&](const Monitor& monitor) { return self.logits(ids, monitor); });
      });
}

nb::list rows_of(const std::vector<Classification>& results) {
  nb::list rows;
  for (const auto& [label, score, scores, logits] : results) {
    rows.append(nb::make_tuple(to_python(label), score, scores, logits));
  }
  return rows;
}

void bind_encoder(nb::module_& module) {
  bind_task<Encoder>(module, "Encoder")
      .def("embed",
           [](const Encoder& self, const Texts& texts, nb::handle watch) {
             return run(watch, [&](const Monitor& monitor) { return self.embed(texts, monitor); });
           })
      .def("labels", [](const Encoder& self) { return to_python(self.labels()); })
      .def(
          "classify",
          [](const Encoder& self, const Texts& texts, const std::optional<Texts>& pairs,
             nb::handle watch) {
            const Monitor monitor = monitor_of(watch);
            return rows_of(without_gil([&] {
              return pairs ? self.classify_pairs(texts, *pairs, monitor)
                           : self.classify(texts, monitor);
            }));
          },
          nb::arg(), nb::arg().none(), nb::arg())
      .def("rerank",
           [](const Encoder& self, const std::string& query, const Texts& texts, nb::handle watch) {
             const Monitor monitor = monitor_of(watch);
             const auto ranking = without_gil([&] { return self.rerank(query, texts, monitor); });
             nb::list rows;
             for (const auto& [index, score] : ranking) rows.append(nb::make_tuple(index, score));
             return rows;
           })
      .def("hidden_states", [](const Encoder& self, const TokenIds& ids) {
        return to_python(without_gil([&] { return self.hidden_states(ids); }));
      });
}

void bind_tokenizer(nb::module_& module) {
  nb::class_<Tokenizer>(module, "Tokenizer")
      .def("__init__",
           [](Tokenizer* self, const nb::bytes& model) {
             const std::string location = string_of(model);
             without_gil([&] { new (self) Tokenizer(location); });
           })
      .def("encode",
           [](const Tokenizer& self, const std::string& text, const nb::dict& values) {
             const EncodeOptions options = encode_options(values);
             return without_gil([&] { return self.encode(text, options); });
           })
      .def("encode_pair",
           [](const Tokenizer& self, const std::string& first, const std::string& second,
              const nb::dict& values) {
             const EncodeOptions options = encode_options(values);
             const auto pair =
                 without_gil([&] { return self.encode_pair(first, second, options); });
             return nb::make_tuple(pair.ids, pair.types);
           })
      .def("decode",
           [](const Tokenizer& self, const TokenIds& ids, bool skip_special_tokens) {
             return to_python(without_gil([&] { return self.decode(ids, {skip_special_tokens}); }));
           })
      .def("render_chat",
           [](const Tokenizer& self, const NativeChat& chat) {
             return to_python(without_gil(
                 [&] { return self.render_chat(messages_of(chat), chat_options_of(chat)); }));
           })
      .def("encode_chat",
           [](const Tokenizer& self, const NativeChat& chat) {
             return without_gil(
                 [&] { return self.encode_chat(messages_of(chat), chat_options_of(chat)); });
           })
      .def("token_to_id",
           [](const Tokenizer& self, const std::string& token) { return self.token_to_id(token); })
      .def("id_to_token",
           [](const Tokenizer& self, int32_t id) { return to_python(self.id_to_token(id)); })
      .def("vocabulary_size", &Tokenizer::vocabulary_size);
}

}  // namespace

void bind_text_tasks(nb::module_& module) {
  bind_translator(module);
  bind_generator(module);
  bind_encoder(module);
  bind_tokenizer(module);
}

}  // namespace treadle::python
