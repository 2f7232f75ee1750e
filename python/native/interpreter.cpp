#include "interpreter.h"

#include <chrono>
#include <memory>
#include <thread>
#include <utility>

#include "conversions.h"
#include "treadle/error.h"
#include "treadle/log.h"

namespace treadle::python {
namespace {

using Clock = std::chrono::steady_clock;

// Taking the GIL from a busy thread costs 5 ms, which is more than a decoding step.
constexpr auto poll_interval = std::chrono::milliseconds(25);

// Set while this thread is inside a WithoutGil and no WithGil.
thread_local PyThreadState* suspended_state = nullptr;

// Before Python 3.14, a daemon thread that asks for the GIL during shutdown is ended with
// pthread_exit, whose unwinding through C++ frames aborts the process. C functions throw nothing
// else, so it is caught here, and the thread sleeps until the process exits.
template <class Function, class... Arguments>
auto enter_interpreter(Function function, Arguments... arguments) {
  try {
    return function(arguments...);
  } catch (...) {
    for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
  }
}

void release_gil() {
  suspended_state = PyEval_SaveThread();
}

void acquire_gil() {
  enter_interpreter(PyEval_RestoreThread, std::exchange(suspended_state, nullptr));
}

template <class ErrorType>
bool is_a(const std::exception& error) {
  return dynamic_cast<const ErrorType*>(&error) != nullptr;
}

const char* class_name(const std::exception& error) {
  if (is_a<ArgumentError>(error)) return "ArgumentError";
  if (is_a<NotFoundError>(error)) return "NotFoundError";
  if (is_a<DownloadError>(error)) return "DownloadError";
  if (is_a<FileError>(error)) return "FileError";
  if (is_a<FormatError>(error)) return "FormatError";
  if (is_a<UnsupportedError>(error)) return "UnsupportedError";
  if (is_a<NumericError>(error)) return "NumericError";
  if (is_a<CancelledError>(error)) return "CancelledError";
  if (is_a<OutOfMemoryError>(error) || is_a<std::bad_alloc>(error)) return "OutOfMemoryError";
  return "Error";
}

void raise_in_python(const std::exception_ptr& thrown, void* errors_module) {
  const auto raise = [&](const std::exception& error) {
    // Ctrl-C also ends `hf` and `ffmpeg`, whose failure is then beside the point.
    if (enter_interpreter(PyErr_CheckSignals) != 0) return;
    const nb::object type =
        nb::handle(static_cast<PyObject*>(errors_module)).attr(class_name(error));
    PyErr_SetObject(type.ptr(), to_python(error.what()).ptr());
  };
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    raise(error);
  } catch (const std::bad_alloc& error) {
    raise(error);
  }
}

}  // namespace

WithoutGil::WithoutGil() {
  release_gil();
}

WithoutGil::~WithoutGil() {
  acquire_gil();
}

WithGil::WithGil() {
  acquire_gil();
}

WithGil::~WithGil() {
  release_gil();
}

nb::object call(nb::handle function, const nb::tuple& arguments) {
  PyObject* result = enter_interpreter(PyObject_CallObject, function.ptr(), arguments.ptr());
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

Monitor monitor_of(nb::handle watch) {
  struct Polling {
    Clock::time_point due;
    bool cancelled = false;
  };
  const auto polling = std::make_shared<Polling>();
  // Borrowed, because the library copies and destroys a Monitor without the GIL.
  const nb::handle cancelled = watch.attr("cancelled").ptr();
  const nb::handle progress = watch.attr("progress").ptr();

  Monitor monitor;
  monitor.cancelled = [polling, cancelled] {
    if (polling->cancelled || Clock::now() < polling->due) return polling->cancelled;
    const WithGil held;
    if (enter_interpreter(PyErr_CheckSignals) != 0) throw nb::python_error();
    polling->cancelled = !cancelled.is_none() && nb::cast<bool>(call(cancelled, nb::tuple()));
    polling->due = Clock::now() + poll_interval;
    return polling->cancelled;
  };
  if (progress.is_none()) return monitor;
  monitor.progress = [polling, progress](double done, double total) {
    const WithGil held;
    call(progress, nb::make_tuple(done, total));
    polling->due = {};  // the callback may have cancelled
  };
  return monitor;
}

void connect_messages_and_errors() {
  // Both references are kept for the life of the process.
  const nb::handle errors = nb::module_::import_("treadle._errors").release();
  const nb::handle report =
      nb::getattr(nb::module_::import_("treadle._messages"), "report").release();
  nb::register_exception_translator(raise_in_python, errors.ptr());
  set_log_handler([report](LogLevel level, std::string_view message) {
    if (suspended_state == nullptr) return;  // not inside a call from Python
    const WithGil held;
    call(report, nb::make_tuple(to_python(message), level == LogLevel::warning));
  });
}

}  // namespace treadle::python
