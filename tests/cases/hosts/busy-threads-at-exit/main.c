#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <unistd.h>

#include "check.h"

NOINLINE static void leak_in_main(void) { LEAK(441); }

static sem_t started;

static void* brief(void* unused) {
  churn(5);
  return unused;
}

static void* worker(void* kind) {
  pthread_t thread;
  struct epoll_event event;
  sem_post(&started);
  for (;;) {
    switch ((intptr_t)kind) {
      case 0:
        if (churn(100)) continue;
        break;
      case 1:
        munmap(mmap(NULL, 65536, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
               65536);
        continue;
      case 2:
        if (pthread_create(&thread, NULL, brief, NULL) == 0) pthread_join(thread, NULL);
        continue;
      case 3:
        poll(NULL, 0, -1);
        break;
      case 4:
        sleep(1000);
        break;
      case 5:
        epoll_wait(epoll_create1(0), &event, 1, -1);
        break;
      case 6:
        pause();
        break;
      default:
        continue;
    }
    _exit(10 + (intptr_t)kind);
  }
}

int main(void) {
  sem_init(&started, 0, 0);
  for (intptr_t kind = 0; kind < 8; kind++) {
    pthread_t thread;
    pthread_create(&thread, NULL, worker, (void*)kind);
    sem_wait(&started);
  }
  leak_in_main();
  check(churn(2000), "main");
  return failures;
}
