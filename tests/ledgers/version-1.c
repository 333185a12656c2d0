// The program recorded in version-1.ledger. Every later release must read that file, so it is never
// made again; a new format version adds a ledger of its own.
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

struct Link {
  struct Link* next;
  char data[40];
};

void* volatile table;

static void keep_table(void) { table = malloc(4000); }

static void lose_list(void) {
  struct Link* volatile head = NULL;
  for (int i = 0; i < 3; ++i) {
    struct Link* link = malloc(sizeof *link);
    link->next = head;
    head = link;
  }
  head = NULL;
}

static void copy_name(const char* name) { free(strcpy(malloc(strlen(name)), name)); }

int main(void) {
  if (fork() == 0) {
    keep_table();
    return 0;
  }
  wait(NULL);
  lose_list();
  copy_name("model");
  return 3;
}
