#pragma once

#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "compiler/graph.h"

namespace treadle::compiler {

// A variable that holds a tensor, as a leaf holds its gradient. A compiled function takes what it
// reads of one as a hidden argument, and gives what it writes as a hidden result.
class Slot {
 public:
  Tensor get() const;
  void set(Tensor value);
  // To hold between a read and the write that depends on it.
  std::mutex& updating() { return updating_; }

 private:
  std::mutex updating_;
  mutable std::mutex mutex_;
  Tensor value_;
};

// These two go through the thread's recorder, if it has one.
Tensor read(const std::shared_ptr<Slot>& slot);
void write(const std::shared_ptr<Slot>& slot, Tensor value);

// Turns the calls that the door passes it into a Graph.
class Recorder {
 public:
  enum class Purpose : uint8_t {
    function,  // to be replayed, so nothing may depend on a value
    lazy,      // to be run once
  };

  struct SlotUse {
    std::shared_ptr<Slot> slot;
    bool read = false;  // before any write
    bool written = false;
    Tensor found;  // what the slot held
    int buffer = -1;
    Tensor value;  // what the function sees in it
  };

  explicit Recorder(Purpose purpose) : purpose_(purpose) {}

  // The one that takes this thread's ops, or null.
  static Recorder* current();
  // Returns the one before.
  static Recorder* make_current(Recorder* recorder);

  Tensor allocate(const TensorType& type);
  // A stand-in with the tensor's layout, over a buffer that spans just its elements.
  Tensor argument_like(const Tensor& tensor);
  void record(const Op& op, Inputs inputs, Outputs outputs, bool in_place);
  // Captures the tensor's storage if it is new here.
  View view_of(const Tensor& tensor);
  SlotUse& use_of(const std::shared_ptr<Slot>& slot);

  Purpose purpose() const { return purpose_; }
  bool captures(const Storage& storage) const;
  // Whether it holds an op's result: no argument, and nothing captured.
  bool made(const Storage& storage) const;
  bool writes_to(const Storage& storage) const;

  Graph& graph() { return graph_; }
  std::vector<SlotUse>& slots() { return slots_; }
  // Null for a buffer that isn't captured.
  const std::shared_ptr<Storage>& captured(int buffer) const { return sources_[buffer].captured; }
  // Null unless the buffer was made here, and some tensor still views it.
  std::shared_ptr<PendingStorage> pending(int buffer) const {
    return sources_[buffer].pending.lock();
  }

 private:
  struct Source {
    std::shared_ptr<Storage> captured;
    // This also keeps a later storage from taking its address, which is a key of `buffer_of_`.
    std::weak_ptr<PendingStorage> pending;
    bool written = false;
  };

  std::shared_ptr<PendingStorage> add_pending(const Buffer& buffer, bool writable);
  int add_buffer(const Buffer& buffer, const Storage* storage, Source source);
  View spread(const Tensor& tensor, const Shape& shape);

  Purpose purpose_;
  Graph graph_;
  std::vector<Source> sources_;
  std::unordered_map<const Storage*, int> buffer_of_;
  std::vector<SlotUse> slots_;
  std::unordered_map<const Slot*, size_t> use_of_;
};

// Makes a recorder, or none, current while it lives.
class RecorderScope {
 public:
  explicit RecorderScope(Recorder* recorder) : previous_(Recorder::make_current(recorder)) {}
  RecorderScope(const RecorderScope&) = delete;
  RecorderScope& operator=(const RecorderScope&) = delete;
  ~RecorderScope() { Recorder::make_current(previous_); }

 private:
  Recorder* previous_;
};

}  // namespace treadle::compiler
