#include "ops/layers/labels.h"

#include <algorithm>

#include "ops/devices.h"
#include "ops/door.h"
#include "treadle/elementwise.h"

namespace treadle {
namespace {

struct LabelPositions final : ValueOp<LabelPositions, LabelRange> {
  using ValueOp::ValueOp;
  std::string_view name() const override { return "check_labels"; }

  OutputTypes check(Inputs inputs) const override {
    return TensorType{inputs[0].shape(), DType::int64};
  }

  void run(const Backend& /*backend*/, Inputs inputs, Outputs outputs) const override {
    run_on_host(inputs, outputs, [&](Inputs given, Outputs found) {
      count_used(given[0]);
      const int64_t* labels = given[0].data<int64_t>();
      std::replace_copy(labels, labels + given[0].element_count(), found[0].data<int64_t>(),
                        ignored.value_or(0), int64_t{0});
    });
  }
};

}  // namespace

Tensor LabelRange::converted(const Tensor& labels) const {
  if (!labels.defined() || !is_integer(labels.dtype())) {
    fail<DTypeError>("{}: indices must be integers, not {}", op, describe(labels));
  }
  return contiguous(astype(labels, DType::int64));
}

int64_t LabelRange::count_used(const Tensor& labels) const {
  int64_t used = 0;
  for (const int64_t label : std::span(labels.data<int64_t>(), labels.element_count())) {
    if (label == ignored) continue;
    if (label < 0 || label >= count) {
      fail<IndexError>("{}: index {} must be at least 0 and below {}", op, label, count);
    }
    ++used;
  }
  return used;
}

Tensor LabelRange::positions(const Tensor& labels, Device device) const {
  return indices_on(device, dispatch(LabelPositions(*this), {converted(labels)}));
}

}  // namespace treadle
