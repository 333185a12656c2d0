#include <aio.h>
#include <fcntl.h>
#include <semaphore.h>
#include <signal.h>
#include <threads.h>
#include <time.h>

#include "check.h"

NOINLINE static void leak_on_thread(void) { LEAK(641); }

static sem_t finished;

static void notified(union sigval unused) {
  (void)unused;
  leak_on_thread();
  sem_post(&finished);
}

static int c11_thread(void* unused) {
  (void)unused;
  leak_on_thread();
  thrd_exit(7);
}

int main(void) {
  sem_init(&finished, 0, 0);
  struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = notified};
  timer_t timer;
  timer_create(CLOCK_MONOTONIC, &event, &timer);
  timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1000}, NULL);
  check(sem_wait(&finished) == 0, "timer");
  char byte;
  struct aiocb request = {.aio_fildes = open("main", O_RDONLY),
                          .aio_buf = &byte,
                          .aio_nbytes = 1,
                          .aio_sigevent = event};
  check(aio_read(&request) == 0 && sem_wait(&finished) == 0, "aio");
  thrd_t thread;
  int result;
  thrd_create(&thread, c11_thread, NULL);
  check(thrd_join(thread, &result) == thrd_success && result == 7, "C11");
  return failures;
}
