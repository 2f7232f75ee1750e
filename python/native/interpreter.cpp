#include "interpreter.h"

#include <atomic>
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

// References that were dropped and not yet released. A list without a lock, so that a forked child
// never finds it held.
struct Dropped {
  PyObject* object;
  Dropped* next = nullptr;
};
std::atomic<Dropped*> dropped = nullptr;

// An object that drops more references as it dies adds them to the list, so that a long chain of
// arrays over each other's memory takes no stack.
int release_dropped(void* /*unused*/ = nullptr) {
  static thread_local bool releasing = false;
  if (dropped.load(std::memory_order_relaxed) == nullptr || std::exchange(releasing, true))
    return 0;
  while (Dropped* entry = dropped.exchange(nullptr)) {
    while (entry != nullptr) {
      enter_interpreter(Py_DecRef, entry->object);
      delete std::exchange(entry, entry->next);
    }
  }
  releasing = false;
  return 0;
}

// Waiting for the GIL here could deadlock, since its holder may be waiting for this thread.
void drop(Dropped* entry) {
  if (Py_IsInitialized() == 0) return;
  Dropped* head = dropped.load();
  do {
    entry->next = head;
  } while (!dropped.compare_exchange_weak(head, entry));
  if (PyGILState_Check() != 0) {
    release_dropped();
  } else if (head == nullptr) {
    Py_AddPendingCall(release_dropped, nullptr);
  }
}

// The threads that are in the library without the GIL.
std::atomic<int> threads_at_work = 0;

// A child would wait for ever for a lock, or the first use of a static, that another thread was in
// the middle of. No call starts while the forking thread has the GIL, so it lets the others end.
void let_work_end() {
  const auto deadline = Clock::now() + std::chrono::milliseconds(500);
  while (threads_at_work > 0 && Clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
}

void release_gil() {
  ++threads_at_work;
  suspended_state = PyEval_SaveThread();
}

void acquire_gil() {
  --threads_at_work;
  enter_interpreter(PyEval_RestoreThread, std::exchange(suspended_state, nullptr));
}

template <class ErrorType>
bool is_a(const std::exception& error) {
  return dynamic_cast<const ErrorType*>(&error) != nullptr;
}

const char* class_name(const std::exception& error) {
  if (is_a<DTypeError>(error)) return "DTypeError";
  if (is_a<IndexError>(error)) return "IndexError";
  if (is_a<ArgumentError>(error)) return "ArgumentError";
  if (is_a<GradientError>(error)) return "GradientError";
  if (is_a<RecordingError>(error)) return "RecordingError";
  if (is_a<NotFoundError>(error)) return "NotFoundError";
  if (is_a<DownloadError>(error)) return "DownloadError";
  if (is_a<FileError>(error)) return "FileError";
  if (is_a<FormatError>(error)) return "FormatError";
  if (is_a<UnsupportedError>(error)) return "UnsupportedError";
  if (is_a<NumericError>(error)) return "NumericError";
  if (is_a<CancelledError>(error)) return "CancelledError";
  if (is_a<OutOfMemoryError>(error) || is_a<std::bad_alloc>(error)) return "OutOfMemoryError";
  if (is_a<std::length_error>(error)) return "OutOfMemoryError";
  return "Error";
}

PyObject* errors_module = nullptr;

void raise(const char* name, std::string_view message) {
  const nb::object type = nb::steal(PyObject_GetAttrString(errors_module, name));
  const nb::object text =
      nb::steal(PyUnicode_DecodeUTF8(message.data(), message.size(), "backslashreplace"));
  if (type.is_valid() && text.is_valid()) PyErr_SetObject(type.ptr(), text.ptr());
}

void raise(const std::exception& error) {
  // Ctrl-C also ends `hf` and `ffmpeg`, whose failure is then beside the point.
  if (enter_interpreter(PyErr_CheckSignals) == 0) raise(class_name(error), error.what());
}

void raise_in_python(const std::exception_ptr& thrown, void* /*payload*/) {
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
  release_dropped();
}

WithGil::WithGil() : taken_(suspended_state != nullptr) {
  if (taken_) acquire_gil();
}

WithGil::~WithGil() {
  if (taken_) release_gil();
}

nb::object call(nb::handle function, const nb::tuple& arguments) {
  PyObject* result = enter_interpreter(PyObject_CallObject, function.ptr(), arguments.ptr());
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

nb::object call(nb::handle function, PyObject* const* arguments, size_t count, PyObject* keywords) {
  PyObject* result =
      enter_interpreter(PyObject_Vectorcall, function.ptr(), arguments, count, keywords);
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

std::shared_ptr<PyObject> keep_alive(nb::handle object) {
  const std::shared_ptr<Dropped> entry(new Dropped{object.inc_ref().ptr()}, drop);
  return {entry, object.ptr()};
}

void raise_current_exception() noexcept {
  try {
    throw;
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const nb::builtin_exception& error) {
    raise("ArgumentTypeError", error.what());
  } catch (const std::exception& error) {
    raise(error);
  }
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

void prepare_for_forks() {
  nb::module_::import_("os").attr("register_at_fork")(
      nb::arg("before") = nb::cpp_function(let_work_end),
      nb::arg("after_in_child") = nb::cpp_function([] { threads_at_work = 0; }));
}

void connect_messages_and_errors() {
  // Both references are kept for the life of the process.
  errors_module = nb::module_::import_("treadle._errors").release().ptr();
  const nb::handle report =
      nb::getattr(nb::module_::import_("treadle._messages"), "report").release();
  nb::register_exception_translator(raise_in_python, nullptr);
  set_log_handler([report](LogLevel level, std::string_view message) {
    if (suspended_state == nullptr) return;  // not inside a call from Python
    const WithGil held;
    call(report, nb::make_tuple(to_python(message), level == LogLevel::warning));
  });
}

}  // namespace treadle::python
