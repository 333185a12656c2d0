
#include "check.h"

int run_in_namespace(void (*callback)(void)) {
  callback();
  return churn(100);
}
