#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>
#include <stdexcept>
#include <string>
#include "check.h"

static int guards_destroyed, errors_alive;
static sem_t started;

NOINLINE static void leak_during_cancel() { LEAK(4115); }

struct Guard {
  bool leaks;
  ~Guard() {
    guards_destroyed += churn(3);
    if (leaks) leak_during_cancel();
  }
};

struct Error : std::runtime_error {
  Error() : std::runtime_error(std::string(100, 'e')) { errors_alive++; }
  ~Error() override { errors_alive--; }
};

NOINLINE static void descend_and_throw(int depth) {
  Guard guard{false};
  if (depth == 1) throw Error();
  if (depth > 1) descend_and_throw(depth - 1);
}

static void* wait_forever(void*) {
  Guard guard{true};
  sem_post(&started);
  for (;;) pause();
}

int main() {
  int caught = 0;
  for (int i = 0; i < 100; i++) {
    try {
      descend_and_throw(5);
    } catch (const Error& error) {
      caught += strlen(error.what()) == 100;
    }
  }
  check(caught == 100 && guards_destroyed == 500, "exceptions unwind every frame");
  check(errors_alive == 0, "exception objects are destroyed");

  pthread_t thread;
  void* result = nullptr;
  sem_init(&started, 0, 0);
  if (pthread_create(&thread, nullptr, wait_forever, nullptr) != 0) return 1;
  sem_wait(&started);
  pthread_cancel(thread);
  pthread_join(thread, &result);
  check(result == PTHREAD_CANCELED && guards_destroyed == 501, "cancellation runs destructors");
  return failures;
}
