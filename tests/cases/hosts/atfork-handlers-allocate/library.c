#include <pthread.h>

#include "check.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void* volatile saved;

NOINLINE static void leak_in_fork_handler(void) { LEAK(302); }

static void prepare(void) {
  pthread_mutex_lock(&lock);
  saved = malloc(100);
}

static void in_parent(void) {
  free(saved);
  churn(10);
  pthread_mutex_unlock(&lock);
}

static void in_child(void) {
  leak_in_fork_handler();
  in_parent();
}

__attribute__((constructor)) static void start(void) {
  pthread_atfork(prepare, in_parent, in_child);
}

void use_library(void) {
  pthread_mutex_lock(&lock);
  churn(200);
  pthread_mutex_unlock(&lock);
}
