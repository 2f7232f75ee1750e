// TEMPORARY: delete each line as its kernel arrives.
#include "backends/gpu/gpu_backend.h"
#include "backends/program_kernels.h"
#include "backends/matmul_kernels.h"
#include "backends/indexing_kernels.h"
#include "backends/sequence_kernels.h"
#include "backends/random_kernels.h"
#include "backends/packed_kernels.h"
#include "backends/state_space_kernels.h"
#include "treadle/error.h"
#include "treadle/values.h"
#pragma GCC diagnostic ignored "-Wunused-parameter"
namespace treadle {
}
