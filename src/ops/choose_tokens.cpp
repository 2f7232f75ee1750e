#include "ops/choose_tokens.h"

#include "ops/door.h"

namespace treadle {
namespace {

struct ChooseTokens final : CheckedOp {
  std::span<const TokenRules> all_rules;
  std::span<TokenChoice> choices;

  ChooseTokens(std::span<const TokenRules> rules, std::span<TokenChoice> results)
      : all_rules(rules), choices(results) {}
  std::string_view name() const override { return "choose_tokens"; }

  OutputTypes check(Inputs inputs) const override {
    require_rows(inputs[0], "the logits", std::ssize(all_rules));
    const int64_t size = inputs[0].size(1);
    const auto require_token = [&](int64_t token, int64_t lowest) {
      require(token >= lowest && token < size, "token {} is outside a vocabulary of {}", token,
              size);
    };
    for (const TokenRules& rules : all_rules) {
      for (const int32_t token : rules.penalized) require_token(token, 0);
      for (const TokenShift shift : rules.shifts) require_token(shift.token, 0);
      for (const auto [begin, end] : rules.banned) {
        require(0 <= begin && begin <= end && end <= size,
                "tokens {} to {} are outside a vocabulary of {}", begin, end, size);
      }
      require_token(rules.prefer_from, -1);
      require_token(rules.forced, -1);
      require(rules.candidates > 0 && rules.sampling.top_k >= 0,
              "cannot choose {} candidates among the top {}", rules.candidates,
              rules.sampling.top_k);
    }
    return TensorType{inputs[0].shape()};
  }

  void run(const Backend& backend, Inputs /*inputs*/, Outputs outputs) const override {
    backend.choose_tokens(output_rows(outputs[0]), all_rules, choices);
  }
};

}  // namespace

std::vector<TokenChoice> choose_tokens(const Tensor& logits, std::span<const TokenRules> rules) {
  std::vector<TokenChoice> choices(rules.size());
  dispatch_into(ChooseTokens(rules, choices), {logits}, logits);
  return choices;
}

}  // namespace treadle
