#pragma once

#include <concepts>
#include <type_traits>
#include <utility>

namespace treadle {

template <class Signature>
class FunctionRef;

// Refers to a callable that outlives it. Unlike std::function it never allocates.
template <class Return, class... Args>
class FunctionRef<Return(Args...)> {
 public:
  template <std::invocable<Args...> Callable>
  FunctionRef(const Callable& callable)
      : callable_(&callable), call_([](const void* target, Args... args) -> Return {
          return (*static_cast<const Callable*>(target))(std::forward<Args>(args)...);
        }) {}

  Return operator()(Args... args) const { return call_(callable_, std::forward<Args>(args)...); }

 private:
  const void* callable_;
  Return (*call_)(const void*, Args...);
};

}  // namespace treadle
