// Does each job that its arguments name over and over, the first on its first thread, and checks
// every result. SIGUSR1 ends it, with "unharmed" if each job has gone on since the signal.
#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/select.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cfenv>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

namespace {

std::atomic<bool> is_ending = false;
std::atomic<int> signals_taken = 0;
int wait_ms = 20;

void check(bool holds, const char* what) {
  if (holds || is_ending) return;
  std::printf("harmed: %s\n", what);
  std::fflush(stdout);
  _exit(3);
}

void churn() {
  thread_local std::map<unsigned, std::string> rows;
  thread_local unsigned turn = 0;
  for (int i = 0; i < 200; ++i, ++turn) {
    std::string& row = rows[turn % 64];
    check(row.find_first_not_of(static_cast<char>(row.size())) == std::string::npos, "a block");
    const size_t size = turn * 7919 % 700;
    row = std::string(size, static_cast<char>(size));
    void* volatile block = std::realloc(std::calloc(3, size + 1), 2 * size + 1);
    std::free(block);
    block = std::aligned_alloc(64, 128);
    std::free(block);
  }
  try {
    const std::vector<char> impossible(SIZE_MAX / 4);
    check(impossible.empty(), "an impossible block");
  } catch (const std::bad_alloc&) {
    munmap(mmap(nullptr, 8192, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 8192);
  }
}

// Makes no call, and lives in vector registers.
[[gnu::noinline]] double series(double seed) {
  using Lanes = double __attribute__((vector_size(64)));
  Lanes low = {1, 2, 3, 4, 5, 6, 7, 8};
  Lanes high = low * seed;
  for (int i = 0; i < 400'000; ++i) {
    low = low * 0.9999999 + high;
    high = high * 0.9999998 + 1e-9;
  }
  return low[0] + low[1] + low[2] + low[3] + low[4] + low[5] + low[6] + low[7];
}

void sums() {
  static volatile double seed = 0.3;
  std::fesetround(FE_UPWARD);
  static const double expected = series(seed);
  *static_cast<volatile int*>(&errno) = EDOM;
  check(series(seed) == expected, "a sum");
  check(*static_cast<volatile int*>(&errno) == EDOM, "errno");
  sigset_t blocked;
  pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
  check(sigismember(&blocked, SIGWINCH) == 1 && sigismember(&blocked, SIGURG) == 0, "the mask");
}

void loader() {
  void* plugin = dlopen("./plugin.so", RTLD_LAZY);
  check(plugin != nullptr, "dlopen");
  check(reinterpret_cast<int (*)()>(dlsym(plugin, "plugin_work"))() == 42, "the plugin");
  dlclose(plugin);
}

// With `kLooks` the child needs the loader's lock, which no other job may then take.
template <bool kLooks>
void forks() {
  const pid_t child = fork();
  if (child == 0) {
    churn();
    if (kLooks) loader();
    _exit(7);
  }
  int status = 0;
  check(waitpid(child, &status, 0) == child && status == 7 << 8, "a child");
  if (!kLooks) usleep(5000);
}

void threads() { std::thread(churn).join(); }

// Each signal must end the pause, or come before it.
void signals() {
  const int before = signals_taken;
  sigset_t others;
  pthread_sigmask(SIG_BLOCK, nullptr, &others);
  sigdelset(&others, SIGALRM);
  ualarm(300, 0);
  check(sigsuspend(&others) == -1 && errno == EINTR && signals_taken == before + 1, "a signal");
}

template <auto kWait>
void timed() {
  using std::chrono::milliseconds;
  const auto start = std::chrono::steady_clock::now();
  errno = EDOM;
  check(kWait() == 0 && errno == EDOM, "the result of a wait");
  const auto time = std::chrono::steady_clock::now() - start;
  check(time >= milliseconds(wait_ms), "a wait ended early");
  check(wait_ms < 1000 || time < milliseconds(wait_ms * 4 / 3), "a wait started again");
  is_ending = is_ending || wait_ms >= 1000;
}

int in_sleep() { return usleep(1000 * wait_ms); }
int in_poll() { return poll(nullptr, 0, wait_ms); }

int in_select() {
  timeval time = {wait_ms / 1000, wait_ms % 1000 * 1000L};
  return select(0, nullptr, nullptr, nullptr, &time);
}

int in_epoll() {
  static const int set = epoll_create1(0);
  epoll_event event{};
  return epoll_wait(set, &event, 1, wait_ms);
}

int in_futex() {
  sem_t never;
  sem_init(&never, 0, 0);
  timespec end{};
  clock_gettime(CLOCK_REALTIME, &end);
  const long nanoseconds = end.tv_nsec + wait_ms * 1'000'000L + 1'000'000;
  end = {end.tv_sec + nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
  const bool has_timed_out = sem_timedwait(&never, &end) != 0 && errno == ETIMEDOUT;
  errno = EDOM;
  return has_timed_out ? 0 : 1;
}

void repeat(const std::string& name) {
  static const std::map<std::string, void (*)()> jobs = {{"churn", churn},
                                                         {"sums", sums},
                                                         {"loader", loader},
                                                         {"forks", forks<false>},
                                                         {"forks-and-loads", forks<true>},
                                                         {"threads", threads},
                                                         {"signals", signals},
                                                         {"sleep", timed<in_sleep>},
                                                         {"poll", timed<in_poll>},
                                                         {"select", timed<in_select>},
                                                         {"epoll", timed<in_epoll>},
                                                         {"futex", timed<in_futex>}};
  const auto job = jobs.at(name);
  while (!is_ending) job();
  if (wait_ms < 1000) job();
}

}  // namespace

int main(int argc, char** argv) {
  if (const char* text = std::getenv("WAIT_MS"))
    wait_ms = static_cast<int>(std::strtol(text, nullptr, 10));
  sigset_t blocked;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGALRM);
  sigaddset(&blocked, SIGWINCH);
  pthread_sigmask(SIG_BLOCK, &blocked, nullptr);
  std::signal(SIGUSR1, [](int /*signal*/) { is_ending = true; });
  std::signal(SIGALRM, [](int /*signal*/) { ++signals_taken; });
  std::vector<std::thread> others;
  for (int i = 2; i < argc; ++i) others.emplace_back(repeat, argv[i]);
  std::puts("ready");
  std::fflush(stdout);
  repeat(argv[1]);
  for (std::thread& other : others) other.join();
  std::puts("unharmed");
}
