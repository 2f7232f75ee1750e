#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

namespace treadle::pytorch {

// A large model's pickle has about 100 bytes and 20 values for each tensor.
inline constexpr size_t max_pickle_bytes = size_t{8} << 20;
inline constexpr size_t max_pickle_values = size_t{1} << 20;  // also of the memo and the stack
inline constexpr size_t max_pickle_depth = 64;                // of containers that are open at once

struct PickleValue {
  enum class Kind : uint8_t {
    other,  // what no tensor needs: a float, or an integer beyond 64 bits
    none,
    integer,  // or a bool
    text,     // or bytes
    tuple,
    list,
    dict,       // `items` are keys and values in turn
    name,       // of a class or a function: `text` in `module`
    call,       // `items` are a name and its tuple of arguments
    reference,  // to data outside the pickle; the one item says which
  };

  Kind kind = Kind::other;
  int64_t integer = 0;
  std::string_view text;
  std::string_view module;
  std::vector<const PickleValue*> items;  // may form cycles
};

// A Python pickle of protocol 2 to 5 as plain data. Nothing is imported or called: a call is only
// written down, but for OrderedDict's, which gives a dict. Its texts are views of the bytes.
class Pickle {
 public:
  using NameFilter = bool (*)(std::string_view module, std::string_view name);

  // Reads the pickle that `bytes` start with. A name that the filter rejects is a FormatError.
  Pickle(std::string_view bytes, const std::string& origin, NameFilter is_known);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  const PickleValue& root() const { return *root_; }
  const std::deque<PickleValue>& values() const { return values_; }
  size_t byte_count() const { return byte_count_; }

 private:
  std::deque<PickleValue> values_;
  const PickleValue* root_ = nullptr;
  size_t byte_count_ = 0;
};

}  // namespace treadle::pytorch
