#pragma once

// A recording is a list of steps over views of buffers. Making a view is no step, and a write is a
// step whose output is an old buffer, so aliasing means what it means eagerly.

#include <cstdint>
#include <memory>
#include <vector>

#include "core/op.h"
#include "core/program.h"
#include "core/storage.h"

namespace treadle::compiler {

struct Buffer {
  enum class Role : uint8_t {
    temporary,
    result,    // outlives the run
    argument,  // comes with each call
    captured,  // was there before the recording
  };

  Role role = Role::temporary;
  int64_t bytes = 0;
  Device device;

  bool is_external() const { return role == Role::argument || role == Role::captured; }
  bool operator==(const Buffer&) const = default;
};

struct View {
  int buffer = -1;  // none, for an absent input
  int64_t byte_offset = 0;
  Shape shape;
  Shape strides;
  DType dtype = DType::float32;

  bool defined() const { return buffer >= 0; }
  bool operator==(const View&) const = default;
};

// The tensor that `view` describes, if its buffer starts at byte `base` of `storage`.
Tensor tensor_of(const View& view, const std::shared_ptr<Storage>& storage, int64_t base = 0);

// An op, or else a Program. All of a program's views but a reduction's output have its shape, with
// stride 0 on axes of size 1, so two of them are equal if they agree at every position.
struct Step {
  std::vector<View> inputs;
  std::vector<View> outputs;

  std::shared_ptr<const Op> op;
  bool in_place = false;  // the op may read its outputs

  Shape shape;
  std::vector<Instruction> code;
  std::vector<uint8_t> results;
  Reduction reduction = Reduction::none;
  uint32_t reduced_axes = 0;

  bool is_program() const { return op == nullptr; }
  Program program() const;
  // Whether both compute the same from the same views, wherever they put it.
  bool same_work(const Step& other) const;
  bool operator==(const Step& other) const { return outputs == other.outputs && same_work(other); }
};

struct Graph {
  std::vector<Buffer> buffers;
  std::vector<Step> steps;

  // How many steps write to each buffer.
  std::vector<int> writer_counts() const;
  bool operator==(const Graph&) const = default;
};

// The storage of a buffer, which gets its memory later.
class PendingStorage final : public Storage {
 public:
  PendingStorage(int64_t bytes, Device device, bool writable = true)
      : Storage(nullptr, bytes, device, writable) {}
  // A GPU must not reuse at once what another library's stream may still be reading.
  ~PendingStorage() override {
    if (memory_ != nullptr && exposed()) memory_->expose();
  }

  using Storage::point_to;
  void adopt(std::shared_ptr<Storage> memory) {
    point_to(memory->data());
    memory_ = std::move(memory);
  }

 private:
  std::shared_ptr<Storage> memory_;
};

}  // namespace treadle::compiler
