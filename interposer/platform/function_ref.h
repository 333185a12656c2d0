// A reference to a callable, for passing a lambda to a function that is not a template.
#pragma once

namespace heapledger {

template <class Signature>
class FunctionRef;

template <class Result, class... Argument>
class FunctionRef<Result(Argument...)> {
 public:
  template <class Callable>
  FunctionRef(const Callable& callable)  // NOLINT(google-explicit-constructor)
      : callable_(&callable), call_([](const void* held, Argument... argument) -> Result {
          return (*static_cast<const Callable*>(held))(argument...);
        }) {}

  Result operator()(Argument... argument) const { return call_(callable_, argument...); }

 private:
  const void* callable_;
  Result (*call_)(const void*, Argument...);
};

}  // namespace heapledger
