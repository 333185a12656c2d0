// The program of version-2-cuda.ledger, on the stand-ins of tests/cuda.
#include <unistd.h>

#include "driver.h"

CUdeviceptr weights;

int main(void) {
  CUcontext context;
  CUdeviceptr refused;
  cuDevicePrimaryCtxRetain(&context, 0);
  cuCtxSetCurrent(context);
  stand_in_use_unseen(300 << 20);
  cuMemAlloc_v2(&weights, 1 << 20);
  sleep(3);
  cuMemcpyDtoD_v2(weights, weights, (1 << 20) + 4);
  cuMemAlloc_v2(&refused, 1UL << 40);
}
