#include <stdlib.h>

#include "support.h"

struct node {
  struct node* next;
  long payload[4];
};

static struct node* volatile retained;

static FRAME struct node* push(struct node* head) {
  struct node* node = calloc(1, sizeof *node);
  node->next = head;
  return node;
}

static FRAME void make_list(void) {
  struct node* head = NULL;
  for (int i = 0; i < 244; i++) head = push(head);
  KEEP(head); /* BUG: the head is neither stored nor freed. */
}

static FRAME void make_retained(void) {
  for (int i = 0; i < 5; i++) retained = push(retained);
}

int main(void) {
  make_list();
  make_retained();
  scrub();
  return 0;
}
