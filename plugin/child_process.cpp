#include "plugin/child_process.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <sstream>

#include "plugin/memory_file.hpp"

namespace inlane {
namespace {

constexpr unsigned kMostSeconds = 5;
constexpr std::size_t kStackSize = 1U << 16U;

struct Tool {
  char** arguments = nullptr;
  int output = -1;
  char* stack_top = nullptr;
};

// These two share the program's memory while the calling thread sleeps, as after vfork.
int become_tool(void* data) {
  const Tool& wanted = *static_cast<Tool*>(data);
  if (dup2(wanted.output, STDOUT_FILENO) < 0 || fcntl(STDOUT_FILENO, F_SETFD, 0) < 0) {
    return 1;
  }
  dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
  sigset_t alarm_signal;
  sigemptyset(&alarm_signal);
  sigaddset(&alarm_signal, SIGALRM);
  static_cast<void>(signal(SIGALRM, SIG_DFL));
  sigprocmask(SIG_UNBLOCK, &alarm_signal, nullptr);
  alarm(kMostSeconds);
  std::array<char*, 1> environment{};
  return execve(wanted.arguments[0], wanted.arguments, environment.data());
}

// A child that calls exec signals its parent when it ends. So this one, which does not, stands in between.
int wait_for_tool(void* data) {
  const pid_t tool =
      clone(become_tool, static_cast<Tool*>(data)->stack_top, CLONE_VM | CLONE_VFORK | SIGCHLD, data);
  return tool > 0 && waitpid(tool, nullptr, 0) == tool ? 0 : 1;
}

std::string find_on_path(const std::string& name) {
  const char* path = std::getenv("PATH");
  std::istringstream folders(path == nullptr ? "/usr/bin" : path);
  for (std::string file; std::getline(folders, file, ':');) {
    if (file.starts_with('/') && access(file.append("/").append(name).c_str(), X_OK) == 0) {
      return file;
    }
  }
  return "";
}

}  // namespace

std::string output_of(std::vector<std::string> command) {
  command.at(0) = find_on_path(command.at(0));
  if (command[0].empty()) {
    return "";
  }
  std::vector<char*> arguments(command.size() + 1);
  std::ranges::transform(command, arguments.begin(), [](std::string& word) { return word.data(); });
  std::vector<char> stacks(2 * kStackSize);
  const MemoryFile output;
  Tool wanted{arguments.data(), output.descriptor(), stacks.data() + kStackSize};

  // None of the program's signal handlers may run in a child.
  sigset_t all;
  sigset_t blocked;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &blocked);
  if (const pid_t child =
          clone(wait_for_tool, stacks.data() + stacks.size(), CLONE_VM | CLONE_VFORK, &wanted);
      child > 0) {
    waitpid(child, nullptr, __WALL);
  }
  pthread_sigmask(SIG_SETMASK, &blocked, nullptr);
  return output.text();
}

}  // namespace inlane
