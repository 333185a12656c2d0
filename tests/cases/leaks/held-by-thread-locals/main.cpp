#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>
#include <cstdlib>

#include "support.h"

static thread_local void* volatile cache;
static pthread_key_t key;
static sem_t ready;

static FRAME void fill_main_cache() { cache = calloc(1, 101); }

static FRAME void fill_worker_cache() { cache = calloc(1, 202); }

static FRAME void fill_main_key() {
  pthread_setspecific(key, calloc(1, 303));
  FENCE();
}

static FRAME void fill_worker_key() {
  pthread_setspecific(key, calloc(1, 404));
  FENCE();
}

static void* worker(void*) {
  fill_worker_cache();
  fill_worker_key();
  scrub();
  sem_post(&ready);
  for (;;) usleep(1000);
}

int main() {
  pthread_t thread;
  sem_init(&ready, 0, 0);
  pthread_key_create(&key, nullptr);
  pthread_create(&thread, nullptr, worker, nullptr);
  while (sem_wait(&ready) != 0) {
  }
  fill_main_cache();
  fill_main_key();
  scrub();
  return 0;
}
