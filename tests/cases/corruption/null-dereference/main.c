#include <stdlib.h>

#include "support.h"

struct account {
  int id;
  int balance;
};

static FRAME struct account* find_account(struct account* only, int id) {
  return only->id == id ? only : NULL;
}

static FRAME int read_balance(const struct account* account) { return account->balance; }

int main(void) {
  struct account* account = calloc(1, sizeof *account);
  int balance = read_balance(find_account(account, 5)); /* BUG: NULL is not checked. */
  free(account);
  return balance;
}
