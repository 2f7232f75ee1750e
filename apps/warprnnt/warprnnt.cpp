// warp-transducer's C interface, over Treadle's loss.

#include <algorithm>
#include <optional>

#include "core/gpu/library.h"
#include "core/thread_pool.h"
#include "rnnt.h"
#include "transducer/logits.h"
#include "treadle/device.h"
#include "treadle/values.h"

namespace treadle::transducer {
namespace {

// The thread's current one, of the first backend that has any.
Device current_gpu() {
  const bool hip = gpu::device_count(Device::Kind::cuda) == 0;
  const Device::Kind kind = hip ? Device::Kind::hip : Device::Kind::cuda;
  return {kind, gpu::driver_of({kind}).selected()};
}

template <class T>
Tensor view_of(const T* data, const Shape& shape, Device device) {
  return Tensor::wrap(const_cast<T*>(data), shape, dense_strides(shape), dtype_of<T>(), nullptr,
                      true, device);
}

// For time-major log-probabilities, whose other gradients are left as they are.
template <class T>
void write_arcs(const LogitsLoss& loss, const Pass& pass, const Tensor& gradients) {
  const Batch batch(loss.recipe(), cells_of(gradients), loss.lists());
  const Lattices& lattices = batch.on_host();
  for (int64_t row = 0; row < lattices.cell_count; ++row) {
    const Cell cell = lattices.cell_at(Patch{}, row);
    T* own = gradients.data<T>() + cell.utterance * gradients.stride(0) +
             cell.frame * gradients.stride(1) + cell.label * gradients.stride(2);
    for (int64_t way = 0; way < lattices.arc_count && cell.index != none; ++way) {
      const Arc& arc = lattices.arcs[way];
      if (!Paths{lattices, lattices.utterances[cell.utterance]}.leads_on(arc, cell)) continue;
      own[cell.column_of(arc)] = -pass.weights.data<double>()[row * lattices.arc_count + way];
    }
  }
}

template <class T>
struct Call {
  const T* activations;
  T* gradients;
  const int* labels;
  const int* label_lengths;
  const int* input_lengths;
  int alphabet_size;
  int minibatch;
  T* costs;
  void* workspace;
  rnntOptions options;

  bool is_valid() const {
    return activations != nullptr && labels != nullptr && label_lengths != nullptr &&
           input_lengths != nullptr && costs != nullptr && workspace != nullptr &&
           std::min({alphabet_size, minibatch, options.maxT, options.maxU}) > 0 &&
           options.blank_label >= 0 && (options.loc == RNNT_CPU || options.loc == RNNT_GPU);
  }

  void run() const {
    const Device device = options.loc == RNNT_GPU ? current_gpu() : Device();
    std::optional<gpu::StreamScope> on_their_stream;
    if (!device.is_cpu()) on_their_stream.emplace(gpu::Stream::adopt(device, options.stream));
    const ThreadLimit threads(
        device.is_cpu() ? static_cast<int>(std::min<unsigned>(options.num_threads, max_threads))
                        : 0);
    const bool time_major = device.is_cpu() && !options.batch_first;
    const auto cells = [&](const T* data) {
      const int64_t frames = options.maxT;
      if (!time_major)
        return view_of(data, {minibatch, frames, options.maxU, alphabet_size}, device);
      return permute_dims(view_of(data, {frames, options.maxU, minibatch, alphabet_size}, device),
                          {2, 0, 1, 3});
    };
    const LogitsLoss loss(
        "compute_rnnt_loss", cells(activations),
        {view_of(labels, {minibatch, options.maxU - 1}, device),
         view_of(input_lengths, {minibatch}, device), view_of(label_lengths, {minibatch}, device)},
        {.symbols = {.blank = options.blank_label}, .fused_log_softmax = !device.is_cpu()});
    const Pass pass = loss.forward(gradients != nullptr);
    if (gradients != nullptr && time_major) {
      write_arcs<T>(loss, pass, cells(gradients));
    } else if (gradients != nullptr) {
      loss.backward(pass, ones_like(pass.losses), cells(gradients));
    }
    // Reading these waits for the stream.
    std::ranges::copy(to_vector<T>(pass.losses), costs);
  }
};

template <class T>
rnntStatus_t status_of(const Call<T>& call) noexcept {
  if (!call.is_valid()) return RNNT_STATUS_INVALID_VALUE;
  try {
    call.run();
    return RNNT_STATUS_SUCCESS;
  } catch (const ArgumentError&) {
    return RNNT_STATUS_INVALID_VALUE;
  } catch (const OutOfMemoryError&) {
    return RNNT_STATUS_MEMOPS_FAILED;
  } catch (const Error&) {
    return RNNT_STATUS_EXECUTION_FAILED;
  } catch (...) {
    return RNNT_STATUS_UNKNOWN_ERROR;
  }
}

}  // namespace
}  // namespace treadle::transducer

// NOLINTBEGIN(readability-identifier-naming)

int get_warprnnt_version() {
  return 1;
}

// Programs may compare these with warp-transducer's.
const char* rnntGetStatusString(rnntStatus_t status) {
  constexpr const char* texts[] = {"no error", "cuda memcpy or memset failed", "invalid value",
                                   "execution failed", "unknown error"};
  return texts[std::min<unsigned>(status, RNNT_STATUS_UNKNOWN_ERROR)];
}

rnntStatus_t compute_rnnt_loss(const float* activations, float* gradients, const int* flat_labels,
                               const int* label_lengths, const int* input_lengths,
                               int alphabet_size, int minibatch, float* costs, void* workspace,
                               rnntOptions options) {
  return treadle::transducer::status_of<float>({activations, gradients, flat_labels, label_lengths,
                                                input_lengths, alphabet_size, minibatch, costs,
                                                workspace, options});
}

rnntStatus_t compute_rnnt_loss_fp64(const double* activations, double* gradients,
                                    const int* flat_labels, const int* label_lengths,
                                    const int* input_lengths, int alphabet_size, int minibatch,
                                    double* costs, void* workspace, rnntOptions options) {
  return treadle::transducer::status_of<double>({activations, gradients, flat_labels, label_lengths,
                                                 input_lengths, alphabet_size, minibatch, costs,
                                                 workspace, options});
}

rnntStatus_t get_workspace_size(int maxT, int maxU, int minibatch, bool gpu, size_t* size_bytes,
                                size_t dtype_size) {
  if (std::min({maxT, maxU, minibatch}) <= 0 || size_bytes == nullptr) {
    return RNNT_STATUS_INVALID_VALUE;
  }
  const size_t cells = static_cast<size_t>(maxT) * static_cast<size_t>(maxU);
  size_t bytes = gpu ? 3 * cells + 2 : 4 * cells;
  if (__builtin_mul_overflow(bytes, minibatch, &bytes) ||
      __builtin_mul_overflow(bytes, dtype_size, &bytes)) {
    return RNNT_STATUS_INVALID_VALUE;
  }
  *size_bytes = bytes;
  return RNNT_STATUS_SUCCESS;
}

// NOLINTEND(readability-identifier-naming)
