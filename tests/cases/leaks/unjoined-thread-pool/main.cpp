#include <pthread.h>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "support.h"

constexpr int kWorkers = 4;

struct alignas(16) Pool {
  std::mutex mutex;
  std::condition_variable changed;
  int idle = 0;
  bool stopping = false;
  char padding[8];  // To 112 bytes, whatever the size of a mutex.
};

struct Handle {
  pthread_t id;
  char name[32];
};

struct Client {
  long options[12];
};

static Pool* pool;

static FRAME void* make_scratch() {
  void* scratch = new char[1024]();
  KEEP(scratch);
  return scratch;
}

static void work() {
  void* volatile scratch = make_scratch();
  scrub();
  std::unique_lock<std::mutex> lock(pool->mutex);
  pool->idle++;
  pool->changed.notify_all();
  pool->changed.wait(lock, [] { return pool->stopping; });
  delete[] static_cast<char*>(scratch);
}

static FRAME pthread_t launch_thread() {
  std::thread thread(work);
  pthread_t id = thread.native_handle();
  thread.detach();
  return id;
}

static FRAME void make_handle(pthread_t id) {
  Handle* handle = new Handle{id, "worker"};
  KEEP(handle);  // BUG: the pool never stores the handle.
}

static FRAME void make_pool() {
  pool = new Pool;
  FENCE();
}

static FRAME Client* make_client() {
  Client* client = new Client();
  KEEP(client);
  return client;
}

static FRAME void start_pool() {
  make_pool();
  for (int i = 0; i < kWorkers; i++) {
    make_handle(launch_thread());
    scrub();
  }
  std::unique_lock<std::mutex> lock(pool->mutex);
  pool->changed.wait(lock, [] { return pool->idle == kWorkers; });
}

int main() {
  Client* client = make_client();
  start_pool();
  delete client;
  scrub();
  return 0;
}
