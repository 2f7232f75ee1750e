#include "ops/door.h"

#include <algorithm>

#include "autograd/tape.h"
#include "backends/backends.h"
#include "compiler/recorder.h"
#include "treadle/autograd.h"
#include "treadle/device.h"
#include "treadle/elementwise.h"
#include "treadle/values.h"

namespace treadle {
namespace {

using compiler::Recorder;

class ClosureRule final : public GradientRule {
 public:
  ClosureRule(std::string_view name, Kept kept, std::function<Tensors(const Backward&)> rule)
      : name_(name), kept_(kept), rule_(std::move(rule)) {}

  std::string_view name() const override { return name_; }
  Kept keeps(Positions /*wanted*/) const override { return kept_; }
  Tensors gradients(const Backward& backward) const override { return rule_(backward); }

 private:
  std::string_view name_;
  Kept kept_;
  std::function<Tensors(const Backward&)> rule_;
};

void run(const Op& op, Inputs inputs, Outputs outputs) {
  const Backend& backend = backend_for(outputs.front().device());
  if (!profile::is_recording()) return op.run(backend, inputs, outputs);
  synchronize(backend.device());
  const auto begin = profile::Clock::now();
  op.run(backend, inputs, outputs);
  synchronize(backend.device());
  const auto end = profile::Clock::now();
  profile::record_op({op.name(), begin, end, inputs.empty() ? Shape() : inputs.front().shape(),
                      outputs.front().shape(), op.work(inputs)});
}

Tensor new_output(TensorType& type, Device device, Recorder* recorder) {
  type.device = device;
  return recorder ? recorder->allocate(type) : dense_tensor(type);
}

void compute(const Op& op, Inputs inputs, std::span<Tensor> outputs, Recorder* recorder) {
  const bool tracked = tracks(inputs);
  if (recorder != nullptr) {
    recorder->record(op, inputs, outputs, false);
  } else if (tracked) {
    const NoGrad inner_ops_are_not_noted;
    run(op, inputs, outputs);
  } else {
    run(op, inputs, outputs);
  }
  if (!tracked) return;
  std::shared_ptr<const Op> rule = op.clone();
  if (rule == nullptr) fail<GradientError>("{} has no gradient", op.name());
  autograd::note(std::move(rule), inputs, outputs);
}

void require_writable(const Op& op, Inputs inputs, const Tensor& target) {
  require_defined(target, op.name());
  if (tracks(inputs) || tracks({target})) {
    fail<GradientError>("{}: this write in place has no gradient; turn gradients off for it",
                        op.name());
  }
  if (const Device device = op.device_for(inputs); device != target.device()) {
    fail<ArgumentError>("{}: the target is on {} and the values on {}; move one with to_device",
                        op.name(), to_string(target.device()), to_string(device));
  }
  if (!target.storage()->writable()) {
    fail<ArgumentError>("{}: the target, {}, is read-only", op.name(), describe(target));
  }
  if (may_overlap_itself(target)) {
    fail<ArgumentError>(
        "{}: elements of the target, {} with strides {}, share memory; write to a copy", op.name(),
        describe(target), target.strides());
  }
}

}  // namespace

Tensor dispatch(const Op& op, Inputs inputs) {
  OutputTypes types = op.check(inputs);
  Recorder* recorder = Recorder::current();
  Tensor output = new_output(types[0], op.device_for(inputs), recorder);
  compute(op, inputs, {&output, 1}, recorder);
  return output;
}

Tensors dispatch_many(const Op& op, Inputs inputs) {
  OutputTypes types = op.check(inputs);
  const Device device = op.device_for(inputs);
  Recorder* recorder = Recorder::current();
  Tensors outputs;
  outputs.reserve(types.size());
  for (TensorType& type : types) outputs.push_back(new_output(type, device, recorder));
  compute(op, inputs, outputs, recorder);
  return outputs;
}

void dispatch_into(const Op& op, Inputs inputs, const Tensor& target) {
  dispatch_many_into(op, inputs, {&target, 1});
}

void dispatch_many_into(const Op& op, Inputs inputs, Outputs targets) {
  op.check(inputs);
  Tensors separate;
  for (const Tensor& target : targets) {
    require_writable(op, inputs, target);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!may_overlap(inputs[i], target) || same_view(inputs[i], target)) continue;
      if (separate.empty()) separate = inputs.copies();
      separate[i] = copy(inputs[i]);
    }
  }
  if (!separate.empty()) inputs = separate;
  for (const Tensor& target : targets) target.storage()->note_write();
  if (Recorder* recorder = Recorder::current()) {
    recorder->record(op, inputs, targets, true);
  } else {
    run(op, inputs, targets);
  }
}

Tensor allocate(const TensorType& type) {
  Recorder* recorder = Recorder::current();
  return recorder ? recorder->allocate(type) : dense_tensor(type);
}

Tensor constant(const Tensor& filled, Device device) {
  Tensor placed = filled;
  if (!device.is_cpu()) {
    const compiler::RecorderScope uploaded_only_once(nullptr);
    placed = to_device(filled, device);
  }
  const Recorder* recorder = Recorder::current();
  return recorder && recorder->purpose() == Recorder::Purpose::function ? copy(placed) : placed;
}

void require_values(const Tensor& x, std::string_view reader) {
  require_defined(x, reader);
  const Recorder* recorder = Recorder::current();
  if (recorder != nullptr && recorder->purpose() == Recorder::Purpose::function) {
    fail<RecordingError>(
        "{} reads the values of a {} tensor, but a function that is being compiled has none: "
        "return the tensor, or choose with where()",
        reader, describe(x));
  }
  if (recorder != nullptr && (x.storage()->pending() || recorder->writes_to(*x.storage()))) {
    fail<RecordingError>(
        "{} reads the values of a {} tensor that this lazy scope has yet to compute: call eval() "
        "first",
        reader, describe(x));
  }
  if (x.storage()->pending()) fail_on_pending(x);
}

bool is_recording() {
  return Recorder::current() != nullptr;
}

bool tracks(Inputs inputs) {
  const auto has_history = [](const Tensor& input) { return input.history().node != nullptr; };
  return std::ranges::any_of(inputs, has_history) && GradMode::enabled();
}

void attach_gradient(std::string_view name, Inputs inputs, std::span<Tensor> outputs, Kept kept,
                     std::function<Tensors(const Backward&)> rule) {
  autograd::note(std::make_shared<ClosureRule>(name, kept, std::move(rule)), inputs, outputs);
}

void require_rebindable(const Tensor& target, std::string_view writer) {
  require_defined(target, writer);
  if (is_leaf(target)) {
    fail<GradientError>(
        "{}: the target, {}, is a leaf that needs a gradient; write to it with gradients off, or "
        "to a copy",
        writer, describe(target));
  }
  const Recorder* recorder = Recorder::current();
  const Storage& storage = *target.storage();
  if (recorder != nullptr && recorder->purpose() == Recorder::Purpose::function &&
      !recorder->made(storage)) {
    fail<GradientError>(
        "{}: a compiled function can't write with gradients to this {} tensor, which it didn't "
        "make; turn gradients off for the write, or return a new tensor",
        writer, describe(target));
  }
  const bool lent = recorder != nullptr && recorder->captures(storage);
  if (target.storage().use_count() > (lent ? 2 : 1) || storage.exposed()) {
    fail<GradientError>(
        "{}: writing in place to this {} tensor would spoil a gradient, since a view or an earlier "
        "op shares its memory; compute a new tensor, as in x = x + y, or x[i] = x[i] + y",
        writer, describe(target));
  }
}

}  // namespace treadle
