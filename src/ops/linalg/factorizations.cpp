#include "ops/linalg/factorizations.h"

#include <algorithm>
#include <array>

#include "backends/linalg_kernels.h"
#include "ops/devices.h"
#include "ops/door.h"
#include "ops/linalg/gradients.h"
#include "ops/products.h"
#include "treadle/autograd.h"
#include "treadle/creation.h"

namespace treadle::linalg {
namespace {

Shape with_axes(Shape batch, const Shape& sizes) {
  for (const int64_t size : sizes) batch.push_back(size);
  return batch;
}

struct Settings {
  Caller caller;
  LinalgTask task;
  Vectors vectors = Vectors::reduced;
  bool operator==(const Settings&) const = default;
};

class Factorize final : public ValueOp<Factorize, Settings> {
 public:
  using ValueOp::ValueOp;
  std::string_view name() const override { return caller.op; }

  OutputTypes check(Inputs inputs) const override {
    OutputTypes types;
    const Shape batch = batch_of(inputs[0]);
    require_small(inputs[0].size(-2), inputs[0].size(-1));
    for (const Shape& sizes : output_sizes(inputs)) {
      if (sizes.rank() == 2) require_small(sizes[0], sizes[1]);
      types.push_back({with_axes(batch, sizes), inputs[0].dtype()});
    }
    return types;
  }

  void run(const Backend& /*backend*/, Inputs inputs, Outputs outputs) const override {
    run_on_host(inputs, outputs,
                [&](Inputs matrices, Outputs factors) { factorize(matrices, factors); });
  }

  void factorize(Inputs inputs, Outputs outputs) const {
    const auto failure = LinalgKernels::on_cpu().run(task, inputs, outputs);
    if (!failure) return;
    constexpr std::array faults{"", "holds NaN or infinity", "is singular",
                                "is not positive definite", "did not converge"};
    const char* fault = faults[static_cast<size_t>(failure->fault)];
    Shape place = batch_of(inputs[0]);
    int64_t rest = failure->index;
    for (int axis = place.rank() - 1; axis >= 0; --axis) {
      const int64_t size = place[axis];
      place[axis] = rest % size;
      rest /= size;
    }
    const std::string matrix =
        place.rank() == 0 ? "the matrix" : fmt::format("matrix {} of the batch", place);
    if (caller.in_gradient) refuse<GradientError>("there is no gradient, as {} {}", matrix, fault);
    refuse<NumericError>("{} {}", matrix, fault);
  }

  Kept keeps(Positions wanted) const override { return kept_for_gradients(task, wanted); }

  Tensors gradients(const Backward& backward) const override {
    return factorization_gradients(caller.op, task, backward);
  }

 private:
  void require_small(int64_t rows, int64_t columns) const {
    constexpr int64_t side = LinalgKernels::max_side;
    constexpr int64_t elements = LinalgKernels::max_elements;
    if (std::max(rows, columns) <= side && rows * columns <= elements) return;
    refuse<UnsupportedError>(
        "a matrix of {} by {} is beyond the limits of {} elements, and {} rows or columns", rows,
        columns, elements, side);
  }

  std::vector<Shape> output_sizes(Inputs inputs) const {
    const int64_t m = inputs[0].size(-2);
    const int64_t n = inputs[0].size(-1);
    const int64_t k = std::min(m, n);
    const bool full = vectors == Vectors::full;
    if (vectors == Vectors::none) return {Shape{k}};
    switch (task.kind) {
      case Factorization::det:
        return {Shape()};
      case Factorization::slogdet:
        return {Shape(), Shape()};
      case Factorization::eigh:
        return {Shape{n}, Shape{n, n}};
      case Factorization::qr:
        return {Shape{m, full ? m : k}, Shape{full ? m : k, n}};
      case Factorization::svd:
        return {Shape{k}, Shape{m, full ? m : k}, Shape{full ? n : k, n}};
      default:
        return {Shape{n, inputs.back().size(-1)}};
    }
  }
};

Tensor solve_for(const Settings& settings, const Tensor& a, const Tensor& b) {
  const Shape batch = broadcast_shapes(batch_of(a), batch_of(b), settings.caller.op);
  const auto spread = [&](const Tensor& x) {
    return broadcast_to(x, with_axes(batch, {x.size(-2), x.size(-1)}));
  };
  // A lone matrix is factorized once, for the columns of the whole batch.
  if (a.rank() == 2 && b.rank() > 2) {
    const Tensor rows_first = moveaxis(b, -2, 0);
    const Tensor columns = reshape(rows_first, {b.size(-2), count_of(batch) * b.size(-1)});
    if (columns.size(1) <= LinalgKernels::max_side &&
        columns.element_count() <= LinalgKernels::max_elements) {
      return moveaxis(reshape(solve_for(settings, a, columns), rows_first.shape()), 0, -2);
    }
  }
  return dispatch(Factorize(settings), {spread(a), spread(b)});
}

// Of eigh or svd.
Tensors values_and_vectors(Settings settings, const Tensor& a) {
  if (settings.vectors == Vectors::none && tracks({a})) settings.vectors = Vectors::reduced;
  Tensors outputs = dispatch_many(Factorize(settings), {a});
  outputs.resize(3);
  return outputs;
}

}  // namespace

Tensor factor_cholesky(Caller caller, const Tensor& a) {
  return dispatch(Factorize({caller, {Factorization::cholesky}}), {a});
}

Tensor solve_general(Caller caller, const Tensor& a, const Tensor& b) {
  return solve_for({caller, {Factorization::solve}}, a, b);
}

Tensor solve_triangle(Caller caller, const Tensor& a, const Tensor& b, TriangularOptions options) {
  const LinalgTask task{Factorization::solve_triangular, options.upper, options.unit_diagonal};
  return solve_for({caller, task}, a, b);
}

Tensor invert(Caller caller, const Tensor& a) {
  return solve_general(caller, a, eye(a.size(-1), {}, 0, a.dtype(), a.device()));
}

Tensor determinant(Caller caller, const Tensor& a) {
  return dispatch(Factorize({caller, {Factorization::det}}), {a});
}

Slogdet log_determinant(Caller caller, const Tensor& a) {
  const Tensors outputs = dispatch_many(Factorize({caller, {Factorization::slogdet}}), {a});
  return {stop_gradient(outputs[0]), outputs[1]};
}

Qr factor_qr(Caller caller, const Tensor& a, bool full) {
  const Factorize op({caller, {Factorization::qr}, full ? Vectors::full : Vectors::reduced});
  const Tensors outputs = dispatch_many(op, {a});
  return {outputs[0], outputs[1]};
}

Eigh factor_eigh(Caller caller, const Tensor& a, Vectors vectors) {
  const Tensors outputs = values_and_vectors({caller, {Factorization::eigh}, vectors}, a);
  return {outputs[0], outputs[1]};
}

Svd factor_svd(Caller caller, const Tensor& a, Vectors vectors) {
  const Tensors outputs = values_and_vectors({caller, {Factorization::svd}, vectors}, a);
  return {outputs[1], outputs[0], outputs[2]};
}

}  // namespace treadle::linalg
