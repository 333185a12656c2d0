#include <stdlib.h>

#include "support.h"

static void* volatile tables;

FRAME void codec_load_tables(void) { tables = calloc(1, 2048); }

__attribute__((destructor)) static void codec_unload(void) { free(tables); }
