#include <string.h>

#include "support.h"

FRAME char* make_label(void) {
  char* label = strdup("fifteen letters");
  KEEP(label);
  return label;
}
