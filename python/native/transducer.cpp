// treadle.transducer, and the separate passes that treadle.torch is made of.

#include "treadle/transducer.h"

#include <nanobind/stl/tuple.h>

#include "bindings.h"
#include "shared_parts.h"
#include "transducer/joiner.h"

namespace treadle::python {
namespace {

using namespace transducer;
using In = const Tensor&;
using Maybe = const OptionalTensor&;
using Text = const std::string&;
using Integers = std::vector<int64_t>;
// treadle._transducer_settings.Settings
using Settings =
    std::tuple<int64_t, Integers, Integers, double, double, double, double, bool, bool>;
// The targets, and the two lists of lengths.
using Three = std::tuple<Tensor, Tensor, Tensor>;

LossOptions options_of(const Settings& settings, nn::Reduction reduction = nn::Reduction::none) {
  const auto& [blank, big_blank_durations, durations, fastemit_lambda, delay_penalty, sigma, clamp,
               fused_log_softmax, overwrite_logits] = settings;
  return {{blank, big_blank_durations, durations},
          reduction,
          fastemit_lambda,
          delay_penalty,
          sigma,
          clamp,
          fused_log_softmax,
          overwrite_logits};
}

Transcripts transcripts_of(const Three& lists) {
  return std::make_from_tuple<Transcripts>(lists);
}

Tensors parts_of(const Pass& pass) {
  return {pass.losses, pass.weights, pass.normalizers};
}

LogitsLoss logits_loss(In logits, In ranges, const Three& lists, const Settings& settings) {
  return {ranges.defined() ? "pruned_loss" : "rnnt_loss", logits, transcripts_of(lists),
          options_of(settings), ranges};
}

Joiner joiner_of(In encoder, In predictor, In weight, In bias, bool relu, double dropout) {
  const auto activation = relu ? Joiner::Activation::relu : Joiner::Activation::tanh;
  return {encoder, predictor, weight, bias, activation, dropout};
}

void bind_losses(nb::handle module) {
  define(module, "rnnt_loss(logits, lists, settings, reduction, /)", "",
         [](In logits, const Three& lists, const Settings& settings, Text reduction) {
           return rnnt_loss(logits, transcripts_of(lists),
                            options_of(settings, reduction_of("rnnt_loss", reduction)));
         });
  define(module, "pruned_loss(logits, ranges, lists, settings, reduction, /)", "",
         [](In logits, In ranges, const Three& lists, const Settings& settings, Text reduction) {
           return pruned_loss(logits, ranges, transcripts_of(lists),
                              options_of(settings, reduction_of("pruned_loss", reduction)));
         });
  define(module,
         "joiner_loss(encoder, predictor, weight, bias, relu, dropout, lists, settings, reduction)",
         "",
         [](In encoder, In predictor, In weight, Maybe bias, bool relu, double dropout,
            const Three& lists, const Settings& settings, Text reduction) {
           return joiner_loss(joiner_of(encoder, predictor, weight, bias, relu, dropout),
                              transcripts_of(lists),
                              options_of(settings, reduction_of("joiner_loss", reduction)));
         });
  define(module,
         "simple_loss(encoder_logits, predictor_logits, lists, blank, reduction, delay_penalty, "
         "lm_only_scale, am_only_scale, /)",
         "",
         [](In encoder, In predictor, const Three& lists, int64_t blank, Text reduction,
            double delay_penalty, double lm_only_scale, double am_only_scale) {
           const auto [loss, occupancy] =
               simple_loss(encoder, predictor, transcripts_of(lists),
                           {blank, reduction_of("simple_loss", reduction), delay_penalty,
                            lm_only_scale, am_only_scale});
           return Tensors{loss, occupancy};
         });
  define(module, "prune_ranges(occupancy, logit_lengths, target_lengths, width, /)", "",
         prune_ranges);
  define(module, "prune(predictor, ranges, /)", "", prune);
  define(module, "forced_align(logits, lists, settings, /)", "",
         [](In logits, const Three& lists, const Settings& settings) {
           const LossOptions options = options_of(settings);
           const auto [frames, scores] = forced_align(logits, transcripts_of(lists),
                                                      options.symbols, options.fused_log_softmax);
           return Tensors{frames, scores};
         });
}

void bind_passes(nb::handle module) {
  define(module, "logits_forward(logits, ranges, lists, settings, weighs, /)", "",
         [](In logits, Maybe ranges, const Three& lists, const Settings& settings, bool weighs) {
           return parts_of(logits_loss(logits, ranges, lists, settings).forward(weighs));
         });
  define(
      module,
      "logits_backward(logits, ranges, lists, settings, weights, normalizers, gradients, target)",
      "",
      [](In logits, Maybe ranges, const Three& lists, const Settings& settings, In weights,
         In normalizers, In gradients, Maybe target) {
        return logits_loss(logits, ranges, lists, settings)
            .backward({{}, weights, normalizers}, gradients, target);
      });
  define(module,
         "joiner_forward(encoder, predictor, weight, bias, relu, dropout, seed, lists, settings, "
         "weighs, /)",
         "",
         [](In encoder, In predictor, In weight, Maybe bias, bool relu, double dropout, Maybe seed,
            const Three& lists, const Settings& settings, bool weighs) {
           return parts_of(JoinerLoss(joiner_of(encoder, predictor, weight, bias, relu, dropout),
                                      seed, transcripts_of(lists), options_of(settings))
                               .forward(weighs));
         });
  define(
      module,
      "joiner_backward(encoder, predictor, weight, bias, relu, dropout, seed, lists, settings, "
      "weights, normalizers, gradients, /)",
      "",
      [](In encoder, In predictor, In weight, Maybe bias, bool relu, double dropout, Maybe seed,
         const Three& lists, const Settings& settings, In weights, In normalizers, In gradients) {
        return JoinerLoss(joiner_of(encoder, predictor, weight, bias, relu, dropout), seed,
                          transcripts_of(lists), options_of(settings))
            .backward({{}, weights, normalizers}, gradients);
      });
}

// Both take a list of arrays, and give one. With no beam size the search is greedy.
nb::list search(In encoder, In lengths, nb::handle predict, nb::handle join,
                std::optional<int64_t> beam_size, int64_t max_labels_per_frame,
                const Settings& settings) {
  const Networks networks{[&](In tokens, const Tensors& state) {
                            const Tensors first{tokens};
                            return call_with(predict, {&first, &state});
                          },
                          [&](In frames, In predictions) {
                            const Tensors both{frames, predictions};
                            return call_with(join, {&both}).at(0);
                          }};
  const SearchOptions options{options_of(settings).symbols, max_labels_per_frame};
  const auto found = without_gil([&] {
    if (beam_size) return beam_search(encoder, lengths, networks, *beam_size, options);
    return std::vector(1, greedy_search(encoder, lengths, networks, options));
  });
  nb::list groups;
  for (const auto& group : found) {
    nb::list own;
    for (const auto& [tokens, frames, score] : group)
      own.append(nb::make_tuple(tokens, frames, score));
    groups.append(own);
  }
  return groups;
}

}  // namespace

void bind_transducer(nb::module_ module) {
  bind_losses(module);
  bind_passes(module);
  define(module,
         "search(encoder, lengths, predict, join, beam_size, max_labels_per_frame, settings, /)",
         "", search);
}

}  // namespace treadle::python
