#include <stdlib.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support.h"

static void* volatile kept[8];

static FRAME void shuffle(void) {
  for (unsigned i = 0;; i++) {
    void* old = kept[i % 8];
    if (i % 3) {
      kept[i % 8] = realloc(old, 1 + i * 37 % 3000);
    } else {
      kept[i % 8] = malloc(50);
      free(old);
    }
  }
}

int main(void) {
  for (int i = 0; i < 30; i++) {
    if (fork() == 0) {
      free(kept[0] = malloc(1));
      kept[0] = NULL;
      setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 1000}, NULL);
      shuffle();
    }
    wait(NULL);
  }
  return 0;
}
