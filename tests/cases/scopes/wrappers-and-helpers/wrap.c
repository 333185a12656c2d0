#include <stdlib.h>

void* volatile last;

void* xmalloc(size_t size) { return last = malloc(size); }

void* wrap_make_table(void) { return last = xmalloc(300); }
