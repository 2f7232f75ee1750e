/* libwarprnnt: Treadle's transducer loss, with the binary interface of warp-transducer.
 * This header is C99 and C++. See docs/warp-transducer.md. */

#ifndef TREADLE_RNNT_H
#define TREADLE_RNNT_H

/* The names are that interface's, and the language is C. */
/* NOLINTBEGIN */

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct CUstream_st* CUstream;

typedef enum {
  RNNT_STATUS_SUCCESS = 0,
  RNNT_STATUS_MEMOPS_FAILED = 1,    /* memory ran out */
  RNNT_STATUS_INVALID_VALUE = 2,    /* a null pointer, or a size, length or label out of range */
  RNNT_STATUS_EXECUTION_FAILED = 3, /* there is no GPU to use, or it failed */
  RNNT_STATUS_UNKNOWN_ERROR = 4
} rnntStatus_t;

typedef enum { RNNT_CPU = 0, RNNT_GPU = 1 } rnntComputeLocation;

typedef struct rnntOptions {
  rnntComputeLocation loc;
  unsigned int num_threads; /* on the CPU; 0 is every core */
  CUstream stream;          /* of the thread's current GPU */
  int blank_label;
  int maxT; /* the frames in the activations */
  int maxU; /* their positions for each frame: one more than the labels in a row */
  /* If false, the CPU takes [maxT, maxU, minibatch, alphabet_size], and writes only the gradients
   * of each cell's blank and label. A GPU ignores it. */
  bool batch_first;
} rnntOptions;

int get_warprnnt_version(void);
const char* rnntGetStatusString(rnntStatus_t status);

/* Writes each utterance's loss to `costs`, which is the host's memory, and returns when all is
 * done.
 *
 * The activations are [minibatch, maxT, maxU, alphabet_size]: LOG-PROBABILITIES on the CPU, and
 * LOGITS on a GPU. `gradients` is like them, or null. The labels are [minibatch, maxU - 1]. For a
 * GPU, they and the lengths are in its memory too. `workspace` must not be null, but isn't used. */
rnntStatus_t compute_rnnt_loss(const float* activations, float* gradients, const int* flat_labels,
                               const int* label_lengths, const int* input_lengths,
                               int alphabet_size, int minibatch, float* costs, void* workspace,
                               rnntOptions options);
rnntStatus_t compute_rnnt_loss_fp64(const double* activations, double* gradients,
                                    const int* flat_labels, const int* label_lengths,
                                    const int* input_lengths, int alphabet_size, int minibatch,
                                    double* costs, void* workspace, rnntOptions options);

/* The size that warp-transducer asks for. */
rnntStatus_t get_workspace_size(int maxT, int maxU, int minibatch, bool gpu, size_t* size_bytes,
#ifdef __cplusplus
                                size_t dtype_size = sizeof(float));
}
#else
                                size_t dtype_size);
#endif

/* NOLINTEND */

#endif
