#define _GNU_SOURCE
#include <link.h>
#include <pthread.h>
#include <semaphore.h>
#include "check.h"

static pthread_mutex_t registry = PTHREAD_MUTEX_INITIALIZER;
static sem_t in_callback;
static int modules, callback_intact = 1;

NOINLINE static void leak_while_loader_locked(void) { LEAK(4105); }

static int record_module(struct dl_phdr_info* info, size_t size, void* data) {
  sem_post(&in_callback);
  pthread_mutex_lock(&registry);
  callback_intact &= churn(10);
  modules++;
  pthread_mutex_unlock(&registry);
  return 0;
}

static void* list_modules(void* unused) {
  dl_iterate_phdr(record_module, NULL);
  return NULL;
}

int main(void) {
  pthread_t lister;
  sem_init(&in_callback, 0, 0);
  pthread_mutex_lock(&registry);
  if (pthread_create(&lister, NULL, list_modules, NULL) != 0) return 1;
  sem_wait(&in_callback);
  leak_while_loader_locked();
  int intact = churn(1000);
  pthread_mutex_unlock(&registry);
  pthread_join(lister, NULL);
  check(intact, "allocation while the module list is locked");
  check(modules > 0 && callback_intact, "allocation inside the callback");
  return failures;
}
