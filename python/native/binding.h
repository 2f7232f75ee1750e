#pragma once

// The casters and the templates behind arrays.h, which alone includes this.

namespace treadle::python {

template <class T>
struct Caster {
  using Value = T;
  template <class Wanted>
  using Cast = nb::detail::movable_cast_t<Wanted>;
  template <class Wanted>
  static constexpr bool can_cast() {
    return true;
  }

  bool from_python(nb::handle source, uint32_t /*flags*/,
                   nb::detail::cleanup_list* /*cleanup*/) noexcept {
    return load(source, value);
  }
  template <class Given>
  static nb::handle from_cpp(Given&& given, nb::rv_policy /*policy*/,
                             nb::detail::cleanup_list* /*cleanup*/) noexcept {
    try {
      return object_of(std::forward<Given>(given)).release();
    } catch (...) {
      raise_current_exception();
      return {};
    }
  }
  explicit operator T*() { return &value; }
  explicit operator T&() { return value; }
  explicit operator T&&() { return std::move(value); }

  T value = [] {
    if constexpr (std::is_same_v<T, Scalar>) {
      return Scalar(false);
    } else {
      return T();
    }
  }();
};

}  // namespace treadle::python

namespace nanobind::detail {

#define TREADLE_CASTER(Type, description)                                      \
  template <>                                                                  \
  struct type_caster<treadle::Type> : treadle::python::Caster<treadle::Type> { \
    static constexpr auto Name = const_name(description);                      \
  }

TREADLE_CASTER(Tensor, "Array");
TREADLE_CASTER(python::OptionalTensor, "Array | None");
TREADLE_CASTER(python::Target, "Array");
TREADLE_CASTER(Scalar, "bool | int | float");
TREADLE_CASTER(python::HeldOperand, "Array | bool | int | float");
TREADLE_CASTER(Shape, "int | Sequence[int] (at most 10, of 64 bits)");
TREADLE_CASTER(Axes, "int | Sequence[int] (at most 10, of 64 bits) | None");
TREADLE_CASTER(DType, "DType");
TREADLE_CASTER(Device, "'cpu' | 'cuda[:N]' | 'hip[:N]'");

#undef TREADLE_CASTER

template <>
struct has_arg_defaults<treadle::python::OptionalTensor> : std::true_type {};
template <>
struct has_arg_defaults<treadle::Axes> : std::true_type {};

// An Operand refers into its caster, so these two can't be put in a container.
template <>
struct type_caster<treadle::Operand> : type_caster<treadle::python::HeldOperand> {
  template <class Wanted>
  using Cast = treadle::Operand;
  explicit operator treadle::Operand() { return value; }
};

template <>
struct type_caster<std::optional<treadle::Operand>>
    : optional_caster<std::optional<treadle::python::HeldOperand>> {
  template <class Wanted>
  using Cast = std::optional<treadle::Operand>;
  explicit operator std::optional<treadle::Operand>() {
    if (!value) return std::nullopt;
    return value->operator treadle::Operand();
  }
};

}  // namespace nanobind::detail

namespace treadle::python {

struct Binding {
  const char* signature;
  int parameter_count;
  Gil gil;
  void (*function)();
  PyObject* (*invoke)(const Binding& binding, PyObject* const* arguments);
};

void add_binding(nb::handle scope, const Binding& binding, const char* documentation);
[[noreturn]] void refuse_argument(const Binding& binding, int position, const char* expected,
                                  nb::handle given);

template <class T>
constexpr bool needs_gil = std::is_base_of_v<nb::handle, T> || std::is_same_v<T, Target> ||
                           nb::detail::is_base_caster_v<nb::detail::make_caster<T>>;
template <template <class...> class Container, class... Items>
constexpr bool needs_gil<Container<Items...>> =
    std::disjunction_v<std::bool_constant<needs_gil<Items>>...>;
template <class T>
constexpr bool needs_gil<std::vector<T>> = needs_gil<T>;
template <>
inline constexpr bool needs_gil<std::string> = false;
template <>
inline constexpr bool needs_gil<void> = false;

template <class Parameter>
class Argument {
 public:
  static_assert(!std::is_same_v<Parameter, Tensor&>, "take a Target to write in place");

  // Returns how many elements the argument holds or describes.
  int64_t read(const Binding& binding, int position, nb::handle given) {
    constexpr auto flags = nb::detail::cast_flags::convert | nb::detail::cast_flags::manual;
    if (!caster_.from_python(given, flags, nullptr) || !caster_.template can_cast<Parameter>()) {
      refuse_argument(binding, position, decltype(caster_)::Name.text, given);
    }
    if constexpr (requires { elements_in(caster_.value); }) {
      return elements_in(caster_.value);
    } else {
      return 0;
    }
  }
  decltype(auto) get() { return caster_.operator nb::detail::cast_t<Parameter>(); }

 private:
  nb::detail::make_caster<Parameter> caster_;
};

template <class Result, class... Parameters, size_t... positions>
PyObject* invoke_with(const Binding& binding, [[maybe_unused]] PyObject* const* given,
                      std::index_sequence<positions...> /*positions*/) {
  std::tuple<Argument<Parameters>...> arguments;
  int64_t elements = 0;
  ((elements += std::get<positions>(arguments).read(binding, positions, given[positions])), ...);
  const bool keeps_gil =
      binding.gil == Gil::kept || (needs_gil<nb::detail::intrinsic_t<Result>> || ... ||
                                   needs_gil<nb::detail::intrinsic_t<Parameters>>);
  const auto work = [&]() -> Result {
    std::optional<WithoutGil> released;
    if (!keeps_gil && elements >= large_element_count) released.emplace();
    const auto function = reinterpret_cast<Result (*)(Parameters...)>(binding.function);
    return function(std::get<positions>(arguments).get()...);
  };
  if constexpr (std::is_void_v<Result>) {
    work();
    return nb::none().release().ptr();
  } else {
    return nb::cast(work(), nb::rv_policy::automatic).release().ptr();
  }
}

template <class Result, class... Parameters>
Binding binding_of(const char* signature, Result (*function)(Parameters...), Gil gil) {
  const auto invoke = [](const Binding& binding, PyObject* const* given) {
    return invoke_with<Result, Parameters...>(binding, given,
                                              std::index_sequence_for<Parameters...>());
  };
  return {signature, sizeof...(Parameters), gil, reinterpret_cast<void (*)()>(function), invoke};
}

template <class Function>
void define(nb::handle scope, const char* signature, const char* documentation, Function function,
            Gil gil) {
  add_binding(scope, binding_of(signature, +function, gil), documentation);
}

}  // namespace treadle::python
