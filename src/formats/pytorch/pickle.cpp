// A pickle is a program for a stack machine. This one has only the instructions that build plain
// containers. It never recurses, and no value owns another, so nesting can't overflow the stack.

#include "formats/pytorch/pickle.h"

#include <cstring>

#include "formats/json.h"
#include "formats/pytorch/byte_reader.h"

namespace treadle::pytorch {
namespace {

using Kind = PickleValue::Kind;

enum class Opcode : uint8_t {
  mark = '(',
  empty_tuple = ')',
  stop = '.',
  bytes4 = 'B',
  bytes1 = 'C',
  real = 'G',
  integer4 = 'J',
  integer1 = 'K',
  integer2 = 'M',
  none = 'N',
  reference = 'Q',
  call = 'R',
  string4 = 'T',
  string1 = 'U',
  text4 = 'X',
  empty_list = ']',
  append = 'a',
  set_state = 'b',
  name_in_lines = 'c',
  append_all = 'e',
  recall1 = 'h',
  recall4 = 'j',
  remember1 = 'q',
  remember4 = 'r',
  set_item = 's',
  tuple = 't',
  set_all_items = 'u',
  empty_dict = '}',
  protocol = 0x80,
  tuple1 = 0x85,
  tuple2 = 0x86,
  tuple3 = 0x87,
  yes = 0x88,
  no = 0x89,
  long_integer = 0x8A,
  text1 = 0x8C,
  name_on_stack = 0x93,
  remember_next = 0x94,
  frame = 0x95,
};

class Machine {
 public:
  Machine(std::string_view bytes, const std::string& origin, Pickle::NameFilter is_known,
          std::deque<PickleValue>& values)
      : size_(bytes.size()),
        origin_(origin),
        input_(bytes, origin + ": the pickle"),
        is_known_(is_known),
        values_(values) {}

  const PickleValue* run() {
    for (;;) {
      const auto opcode = static_cast<Opcode>(input_.number(1));
      check_limit(position(), max_pickle_bytes, "bytes");
      if (opcode == Opcode::stop) return pop();
      if (!read_scalar(opcode) && !read_container(opcode)) read_other(opcode);
    }
  }

  size_t position() const { return size_ - input_.rest().size(); }

 private:
  [[noreturn]] void reject(std::string_view complaint) const {
    fail<FormatError>("{}: the pickle is damaged: at byte {} it {}", origin_, position(),
                      complaint);
  }

  void check_limit(uint64_t count, size_t limit, std::string_view what) const {
    if (count <= limit) return;
    fail<FormatError>("{}: the pickle is over the limit of {} {}", origin_, limit, what);
  }

  void push(PickleValue* value) {
    check_limit(stack_.size() + 1, max_pickle_values, "values");
    stack_.push_back(value);
  }

  void push_new(PickleValue value) {
    check_limit(values_.size() + 1, max_pickle_values, "values");
    push(&values_.emplace_back(std::move(value)));
  }

  void require_values(size_t count) const {
    const size_t floor = marks_.empty() ? 0 : marks_.back();
    if (stack_.size() - floor < count) reject("uses a value that it hasn't made");
  }

  PickleValue* top() const {
    require_values(1);
    return stack_.back();
  }

  PickleValue* pop() {
    PickleValue* value = top();
    stack_.pop_back();
    return value;
  }

  std::vector<const PickleValue*> pop_last(size_t count) {
    require_values(count);
    std::vector<const PickleValue*> items(stack_.end() - static_cast<ptrdiff_t>(count),
                                          stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  std::vector<const PickleValue*> pop_to_mark() {
    if (marks_.empty()) reject("closes a container that isn't open");
    std::vector<const PickleValue*> items = pop_last(stack_.size() - marks_.back());
    marks_.pop_back();
    return items;
  }

  void push_integer(int64_t value) { push_new({.kind = Kind::integer, .integer = value}); }

  // In two's complement.
  void push_signed(std::string_view digits) {
    if (digits.size() > sizeof(int64_t)) return push_new({});
    int64_t value = !digits.empty() && static_cast<int8_t>(digits.back()) < 0 ? -1 : 0;
    std::memcpy(&value, digits.data(), digits.size());
    push_integer(value);
  }

  void push_text(size_t length_bytes) {
    push_new({.kind = Kind::text, .text = input_.take(input_.number(length_bytes))});
  }

  void extend(Kind kind, const std::vector<const PickleValue*>& items) {
    PickleValue* container = top();
    if (container->kind != kind) reject("adds to something that isn't such a container");
    if (kind == Kind::dict && items.size() % 2 != 0) reject("has a key with no value");
    container->items.insert(container->items.end(), items.begin(), items.end());
  }

  std::string_view read_line() {
    const size_t length = input_.rest().substr(0, max_pickle_bytes).find('\n');
    if (length == std::string_view::npos) reject("has a name with no end");
    return input_.take(length + 1).substr(0, length);
  }

  static bool is_ordered_dict(const PickleValue& name) {
    return name.module == "collections" && name.text == "OrderedDict";
  }

  void push_name(std::string_view module, std::string_view text) {
    const PickleValue name{.kind = Kind::name, .text = text, .module = module};
    if (is_ordered_dict(name) || is_known_(module, text)) return push_new(name);
    fail<FormatError>(
        "{}: the pickle asks for the Python object {}; Treadle reads only tensors in plain "
        "containers, such as a state_dict(), and never runs a file's code",
        origin_, json_quote(fmt::format("{:.80}.{:.80}", module, text)));
  }

  void push_call() {
    const std::vector<const PickleValue*> parts = pop_last(2);
    if (parts[0]->kind != Kind::name || parts[1]->kind != Kind::tuple) reject("has a broken call");
    if (!is_ordered_dict(*parts[0])) return push_new({.kind = Kind::call, .items = parts});
    push_new({.kind = Kind::dict});
    if (parts[1]->items.empty()) return;
    // Python 2 passes a list of pairs. A list may be passed many times, so the copies are counted.
    for (const PickleValue* pair : parts[1]->items.front()->items) {
      if (pair->items.size() != 2) reject("has a key with no value");
      check_limit(++copied_pairs_, max_pickle_values, "values");
      extend(Kind::dict, pair->items);
    }
  }

  void remember(uint64_t slot) {
    check_limit(slot + 1, max_pickle_values, "entries in its memo");
    if (slot >= memo_.size()) memo_.resize(slot + 1);
    memo_[slot] = top();
  }

  void recall(uint64_t slot) {
    if (slot >= memo_.size() || memo_[slot] == nullptr) reject("uses a value that it hasn't made");
    push(memo_[slot]);
  }

  // This and the next return whether the instruction was theirs.
  bool read_scalar(Opcode opcode) {
    // clang-format off
    switch (opcode) {
      case Opcode::none: push_new({.kind = Kind::none}); break;
      case Opcode::no: push_integer(0); break;
      case Opcode::yes: push_integer(1); break;
      case Opcode::integer1: push_integer(static_cast<int64_t>(input_.number(1))); break;
      case Opcode::integer2: push_integer(static_cast<int64_t>(input_.number(2))); break;
      case Opcode::integer4: push_signed(input_.take(4)); break;
      case Opcode::long_integer: push_signed(input_.take(input_.number(1))); break;
      case Opcode::real: input_.take(8); push_new({}); break;
      case Opcode::text1: case Opcode::string1: case Opcode::bytes1: push_text(1); break;
      case Opcode::text4: case Opcode::string4: case Opcode::bytes4: push_text(4); break;
      default: return false;
    }
    // clang-format on
    return true;
  }

  bool read_container(Opcode opcode) {
    // clang-format off
    switch (opcode) {
      case Opcode::empty_tuple: push_new({.kind = Kind::tuple}); break;
      case Opcode::empty_list: push_new({.kind = Kind::list}); break;
      case Opcode::empty_dict: push_new({.kind = Kind::dict}); break;
      case Opcode::tuple: push_new({.kind = Kind::tuple, .items = pop_to_mark()}); break;
      case Opcode::tuple1: push_new({.kind = Kind::tuple, .items = pop_last(1)}); break;
      case Opcode::tuple2: push_new({.kind = Kind::tuple, .items = pop_last(2)}); break;
      case Opcode::tuple3: push_new({.kind = Kind::tuple, .items = pop_last(3)}); break;
      case Opcode::append: extend(Kind::list, pop_last(1)); break;
      case Opcode::append_all: extend(Kind::list, pop_to_mark()); break;
      case Opcode::set_item: extend(Kind::dict, pop_last(2)); break;
      case Opcode::set_all_items: extend(Kind::dict, pop_to_mark()); break;
      default: return false;
    }
    // clang-format on
    return true;
  }

  void read_other(Opcode opcode) {
    switch (opcode) {
      case Opcode::protocol:
      case Opcode::frame:
        input_.take(opcode == Opcode::frame ? 8 : 1);
        return;
      case Opcode::mark:
        check_limit(marks_.size() + 1, max_pickle_depth, "levels of nesting");
        return marks_.push_back(stack_.size());
      case Opcode::remember1:
      case Opcode::remember4:
        return remember(input_.number(opcode == Opcode::remember1 ? 1 : 4));
      case Opcode::remember_next:
        return remember(memo_.size());
      case Opcode::recall1:
      case Opcode::recall4:
        return recall(input_.number(opcode == Opcode::recall1 ? 1 : 4));
      case Opcode::name_in_lines: {
        const std::string_view module = read_line();
        return push_name(module, read_line());
      }
      case Opcode::name_on_stack: {
        const std::vector<const PickleValue*> parts = pop_last(2);
        return push_name(parts[0]->text, parts[1]->text);
      }
      case Opcode::call:
        return push_call();
      case Opcode::reference:
        return push_new({.kind = Kind::reference, .items = pop_last(1)});
      case Opcode::set_state:  // a state dict's `_metadata`, which no tensor needs
        pop();
        if (top()->kind != Kind::dict) reject("sets the state of something that isn't a dict");
        return;
      default:
        fail<FormatError>(
            "{}: byte {} of the pickle is the instruction {:#04x}, which no tensor or plain "
            "container needs; the file is damaged, or holds other Python objects",
            origin_, position() - 1, static_cast<int>(opcode));
    }
  }

  size_t size_;
  const std::string& origin_;
  ByteReader input_;
  Pickle::NameFilter is_known_;
  std::deque<PickleValue>& values_;
  std::vector<PickleValue*> stack_;
  std::vector<PickleValue*> memo_;
  std::vector<size_t> marks_;  // the stack's size where each open container starts
  size_t copied_pairs_ = 0;
};

}  // namespace

Pickle::Pickle(std::string_view bytes, const std::string& origin, NameFilter is_known) {
  Machine machine(bytes, origin, is_known, values_);
  root_ = machine.run();
  byte_count_ = machine.position();
}

}  // namespace treadle::pytorch
