#include "bindings.h"

namespace treadle::python {
namespace {

struct OwningSegmentStream {
  nb::object source;  // which the stream borrows from, so it comes first
  SegmentStream segments;
};

struct Request {
  Request(nb::handle source, const nb::dict& values)
      : audio(audio_of(source)),
        options(transcription_options(values)),
        decoding(decoding_options(values)) {}

  Audio audio;
  TranscriptionOptions options;
  DecodingOptions decoding;
};

void bind_transcriber(nb::module_& module) {
  bind_task<Transcriber>(module, "Transcriber")
      .def(
          "transcribe",
          [](const Transcriber& self, nb::handle source, const nb::dict& values, nb::handle watch) {
            const Request request(source, values);
            return run(watch, [&](const Monitor& monitor) {
              return self.transcribe(request.audio, request.decoding, request.options, monitor);
            });
          })
      .def("stream",
           [](const Transcriber& self, nb::handle source, const nb::dict& values) {
             const Request request(source, values);
             SegmentStream segments = without_gil(
                 [&] { return self.stream(request.audio, request.decoding, request.options); });
             return OwningSegmentStream{nb::borrow(source), std::move(segments)};
           })
      .def("logits", [](const Transcriber& self, nb::handle source, const TokenIds& ids,
                        nb::handle watch) {
        const Audio audio = audio_of(source);
        return run(watch, [&](const Monitor& monitor) { return self.logits(audio, ids, monitor); });
      });
}

}  // namespace

void bind_speech(nb::module_& module) {
  bind_transcriber(module);

  nb::class_<OwningSegmentStream>(module, "SegmentStream")
      .def("next",
           [](OwningSegmentStream& self, nb::handle watch) {
             return run(watch, [&](const Monitor& monitor) { return self.segments.next(monitor); });
           })
      .def("result",
           [](const OwningSegmentStream& self) { return to_python(self.segments.transcript()); });

  module.def("format_transcript", [](const nb::dict& transcript, const std::string& format,
                                     int max_line_width, int max_lines) {
    return to_python(format_transcript(transcript_of(transcript), transcript_format_named(format),
                                       {.max_line_width = max_line_width, .max_lines = max_lines}));
  });
}

}  // namespace treadle::python
