#pragma once

#include <nanobind/nanobind.h>

#include <memory>
#include <type_traits>

#include "treadle/options.h"

// The rules for crossing between the interpreter and the library, in both directions.
namespace treadle::python {

namespace nb = nanobind;

// Lets other Python threads run while it lives.
class WithoutGil {
 public:
  WithoutGil();
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil();
};

// Takes the GIL back for a callback, if this thread is inside a WithoutGil. Otherwise the thread
// must hold it already.
class WithGil {
 public:
  WithGil();
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;
  ~WithGil();

 private:
  bool taken_;
};

template <class Work>
std::invoke_result_t<Work> without_gil(const Work& work) {
  const WithoutGil released;
  return work();
}

// Calls Python code. Use this and not nanobind's call operator, which ends the process if the
// interpreter shuts down under a daemon thread.
nb::object call(nb::handle function, const nb::tuple& arguments);
nb::object call(nb::handle function, PyObject* const* arguments, size_t count, PyObject* keywords);

// A reference that any thread may drop, at any time: it is released once a thread has the GIL, or
// never if the interpreter has ended.
std::shared_ptr<PyObject> keep_alive(nb::handle object);

// Inside a `catch`, sets the Python error that stands for the exception.
void raise_current_exception() noexcept;

// A Monitor for one call that answers Ctrl-C. `watch` has the attributes `cancelled` and
// `progress`, each a function or None, and must outlive the Monitor.
Monitor monitor_of(nb::handle watch);

// From now on, `os.fork` waits up to half a second for other threads to leave the library.
void prepare_for_forks();

// From now on, the library's messages go to `treadle._messages.report` and its exceptions become
// their namesakes in `treadle._errors`.
void connect_messages_and_errors();

}  // namespace treadle::python
