#include <pthread.h>
#include <atomic>
#include <climits>
#include <cstdint>
#include <thread>
#include "check.h"

constexpr int kThreadCount = 8;

static pthread_key_t key;
static std::atomic<int> objects_destroyed, key_rounds, threads_finished;

NOINLINE static void leak_in_last_key_round() { LEAK(4112); }

struct Cache {
  int uses = 0;
  ~Cache() { objects_destroyed += churn(50); }
};

static thread_local Cache cache;

static void on_key_destroyed(void* value) {
  auto round = reinterpret_cast<std::uintptr_t>(value);
  key_rounds += churn(50);
  if (round < PTHREAD_DESTRUCTOR_ITERATIONS)
    pthread_setspecific(key, reinterpret_cast<void*>(round + 1));
  else if (++threads_finished == kThreadCount)
    leak_in_last_key_round();
}

int main() {
  // A key numbered above 32 makes libc allocate, and later free, a table for each thread.
  for (int i = 0; i < 40; i++) pthread_key_create(&key, on_key_destroyed);
  for (int i = 0; i < kThreadCount; i++)
    std::thread([] {
      cache.uses++;
      pthread_setspecific(key, reinterpret_cast<void*>(1));
    }).join();
  check(objects_destroyed == kThreadCount, "thread_local destructors allocate");
  check(key_rounds == kThreadCount * PTHREAD_DESTRUCTOR_ITERATIONS, "every key round allocates");
  return failures;
}
