#include <stdlib.h>

#include "support.h"

static void* volatile entries;

FRAME void registry_fill(void) { entries = calloc(1, 333); }
