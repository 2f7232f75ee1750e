// The joiner's activation and dropout.

#include "backends/gpu/device/shortcuts.cuh"
#include "backends/gpu/transducer/rows.cuh"

namespace treadle::gpu::transducer {
namespace {

__device__ float squashed(float value) {
  return fast_tanh(value);
}
__device__ double squashed(double value) {
  return tanh(value);
}

template <class T>
__global__ void __launch_bounds__(row_threads) join(const Join args) {
  const int64_t labels = args.patch.labels;
  const auto factor = static_cast<Wide<T>>(args.dropout.factor);
  for (int64_t row = first_row(); row < args.patch.frames * labels; row += row_step()) {
    const T* encoder = static_cast<const T*>(args.encoder) + row / labels * args.width;
    const T* predictor = static_cast<const T*>(args.predictor) + row % labels * args.width;
    T* hidden = static_cast<T*>(args.hidden) + row * args.width;
    const uint64_t key = args.key_of(row);
    for (int64_t element = lane_index(); element < args.width; element += warp_size) {
      const Wide<T> sum = widened(encoder[element]) + widened(predictor[element]);
      const Wide<T> value = !args.relu ? squashed(sum) : sum < 0 ? 0 : sum;
      hidden[element] = narrowed<T>(value * (args.dropout.keeps(key, element) ? factor : 0));
    }
  }
}

template <class T>
__global__ void __launch_bounds__(row_threads) join_backward(const JoinBackward args) {
  for (int64_t row = first_row(); row < args.patch.frames * args.patch.labels; row += row_step()) {
    const T* hidden = static_cast<const T*>(args.hidden) + row * args.width;
    Wide<T>* gradient = static_cast<Wide<T>*>(args.gradient) + row * args.width;
    const uint64_t key = args.key_of(row);
    for (int64_t element = lane_index(); element < args.width; element += warp_size) {
      const Wide<T> slope = args.slope_at(widened(hidden[element]));
      gradient[element] *= args.dropout.keeps(key, element) ? slope : 0;
    }
  }
}

TREADLE_FOR_EACH_FLOAT(join);
TREADLE_FOR_EACH_FLOAT(join_backward);

}  // namespace
}  // namespace treadle::gpu::transducer
