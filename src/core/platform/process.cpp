#include "core/platform/process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <optional>

#include "core/platform/descriptor.h"
#include "core/platform/files.h"

namespace treadle::platform {
namespace {

constexpr size_t chunk_bytes = 65536;
constexpr int poll_milliseconds = 100;

struct Pipe {
  Descriptor reading;
  Descriptor writing;
};

Pipe pipe_for(const Command& command) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail_on_file(command.program, "start", errno);
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

std::vector<std::string> environment_of(const Command& command) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    if (!command.environment.contains(text.substr(0, text.find('=')))) entries.push_back(text);
  }
  for (const auto& [name, value] : command.environment) {
    entries.emplace_back(name).append("=").append(value);
  }
  return entries;
}

std::vector<char*> null_terminated(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  for (size_t index = 0; index < strings.size(); ++index) pointers[index] = strings[index].data();
  return pointers;
}

// `streams` become the program's stdin, stdout and stderr.
pid_t spawn(const Command& command, const std::array<int, 3>& streams) {
  std::vector<std::string> arguments = command.arguments;
  arguments.insert(arguments.begin(), command.program.string());
  std::vector<std::string> environment = environment_of(command);
  const std::vector<char*> argument_list = null_terminated(arguments);
  const std::vector<char*> environment_list = null_terminated(environment);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int stream = 0; stream < 3; ++stream) {
    posix_spawn_file_actions_adddup2(&actions, streams[stream], stream);
  }
  // The program must answer Ctrl-C even if the calling thread blocks signals.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

  pid_t id = 0;
  const int error_number = posix_spawn(&id, command.program.c_str(), &actions, &attributes,
                                       argument_list.data(), environment_list.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error_number != 0) fail_on_file(command.program, "start", error_number);
  return id;
}

// Closes `stream` at its end.
size_t read_some(Descriptor& stream, std::span<std::byte> buffer) {
  const ssize_t count = ::read(stream.number(), buffer.data(), buffer.size());
  if (count > 0) return count;
  if (count == 0 || errno != EINTR) stream.reset();
  return 0;
}

int reap(pid_t id) {
  int status = 0;
  while (waitpid(id, &status, 0) < 0 && errno == EINTR) continue;
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

}  // namespace

struct Process::State {
  std::filesystem::path program;
  pid_t parent = getpid();
  pid_t id = 0;
  std::optional<int> status;
  Descriptor output;
  Descriptor errors;
  std::string error_tail;

  void collect_errors() {
    std::array<char, error_tail_bytes> text{};
    error_tail.append(text.data(), read_some(errors, std::as_writable_bytes(std::span(text))));
    if (error_tail.size() > error_tail_bytes) {
      error_tail.erase(0, error_tail.size() - error_tail_bytes);
    }
  }

  // Waits a while for either stream and serves it, so that neither can stall the other. Returns the
  // count of bytes of stdout put in `buffer`.
  size_t serve(std::span<std::byte> buffer) {
    std::array<pollfd, 2> streams{{{output.number(), POLLIN, 0}, {errors.number(), POLLIN, 0}}};
    if (poll(streams.data(), streams.size(), poll_milliseconds) < 0) {
      if (errno != EINTR) fail_on_file(program, "wait for its output", errno);
      return 0;
    }
    if (streams[1].revents != 0) collect_errors();
    return streams[0].revents != 0 ? read_some(output, buffer) : 0;
  }
};

Process::Process(Command command) : state_(std::make_unique<State>()) {
  const Pipe empty = pipe_for(command);
  Pipe output = pipe_for(command);
  Pipe errors = pipe_for(command);
  const int input =
      command.input_descriptor >= 0 ? command.input_descriptor : empty.reading.number();
  state_->id = spawn(command, {input, output.writing.number(), errors.writing.number()});
  state_->output = std::move(output.reading);
  state_->errors = std::move(errors.reading);
  state_->program = std::move(command.program);
}

Process::~Process() {
  // A forked child leaves the program to its parent.
  if (state_->status || state_->parent != getpid()) return;
  kill(state_->id, SIGKILL);
  reap(state_->id);
}

size_t Process::read(std::span<std::byte> buffer) {
  size_t count = 0;
  while (count == 0 && state_->output.is_open() && !buffer.empty()) count = state_->serve(buffer);
  return count;
}

int Process::wait(FunctionRef<void()> poll) {
  if (!state_->status) {
    std::vector<std::byte> dropped(chunk_bytes);
    while (state_->output.is_open() || state_->errors.is_open()) {
      poll();
      state_->serve(dropped);
    }
    state_->status = reap(state_->id);
  }
  return *state_->status;
}

std::string Process::error_tail() const {
  return state_->error_tail.substr(0, state_->error_tail.find_last_not_of("\r\n") + 1);
}

}  // namespace treadle::platform
