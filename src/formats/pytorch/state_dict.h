#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "core/function_ref.h"
#include "formats/checkpoint.h"
#include "formats/pytorch/pickle.h"

namespace treadle::pytorch {

inline constexpr size_t max_tensors = size_t{1} << 16;
inline constexpr size_t max_name_bytes = 512;
// Tensors may share their data, but a small file must not claim any amount of memory: together
// they are at most this many times its size.
inline constexpr int64_t max_sharing = 16;

// Whether tensors are pickled with this class or function.
bool is_tensor_name(std::string_view module, std::string_view name);

// What a pickle says of a run of elements that lies outside it.
struct StorageReference {
  std::string_view key;
  DType dtype = DType::uint8;
  int64_t bytes = 0;
  int64_t skipped = 0;  // elements before the part that is meant, in files from before PyTorch 0.4
};

StorageReference read_reference(const PickleValue& reference, const std::string& origin);

struct StorageSource {
  std::shared_ptr<Storage> file;
  // The part of the file that holds a key's elements. It throws if there is none.
  FunctionRef<std::string_view(std::string_view key)> find;
  bool big_endian = false;
};

// The tensors of a pickled dict, whose other values are passed over. Those that lie in the file row
// after row are views of it, and the rest are copies.
Checkpoint read_state_dict(const PickleValue& dict, const StorageSource& source,
                           const std::string& origin);

}  // namespace treadle::pytorch
