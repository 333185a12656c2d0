/* As much of libcudart as PyTorch's allocators need, on top of driver.c. It is preloaded before the
 * real one, which does not run on a stand-in. */
#include <string.h>

#include "driver.h"

static CUcontext contexts[2];
static __thread int device, last_error;
static size_t ordered_bytes;

static int noted(int status) { return status ? (last_error = status) : 0; }

static void enter(void) {
  if (!contexts[device]) cuDevicePrimaryCtxRetain(&contexts[device], device);
  cuCtxSetCurrent(contexts[device]);
}

static int succeed(void) { return 0; }
static int give_granularity(size_t* bytes) { return *bytes = 2 << 20, 0; }
static int give_zero(int* out) { return *out = 0; }

int cudaGetDriverEntryPointByVersion(const char* name, void** out, unsigned version,
                                     unsigned long long flags, int* status) {
  enter();
  if (cuGetProcAddress_v2(name, out, (int)version, flags, NULL) != 0) {
    *out = !strcmp(name, "cuMemGetAllocationGranularity") ? (void*)give_granularity
           : !strcmp(name, "cuDeviceGetAttribute")        ? (void*)give_zero
                                                          : (void*)succeed;
  }
  return status ? *status = 0 : 0;
}

/* clang-format off */
int cudaGetDriverEntryPoint(const char* name, void** out, unsigned long long flags, int* status) {
  return cudaGetDriverEntryPointByVersion(name, out, 12000, flags, status);
}
int cudaDriverGetVersion(int* version) { return *version = 12090, 0; }
int cudaGetDeviceCount(int* count) { return *count = 2, 0; }
int cudaGetDevice(int* out) { return *out = device, 0; }
int cudaSetDevice(int wanted) { return device = wanted, enter(), 0; }
int cudaGetLastError(void) { const int error = last_error; return last_error = 0, error; }
int cudaGetDeviceProperties_v2(char* properties, int of) {
  memset(properties, 0, 1032);
  strcpy(properties, "Stand-in");
  *(size_t*)(properties + 288) = 8UL << 30; /* totalGlobalMem */
  *(int*)(properties + 360) = 9;            /* major */
  return 0;
}
int cudaMemGetInfo(size_t* left, size_t* all) { return enter(), cuMemGetInfo_v2(left, all); }
int cudaMalloc(CUdeviceptr* out, size_t bytes) { return enter(), noted(cuMemAlloc_v2(out, bytes)); }
int cudaFree(CUdeviceptr block) { return enter(), noted(cuMemFree_v2(block)); }
int cudaHostAlloc(void** out, size_t bytes, unsigned flags) { return enter(), noted(cuMemHostAlloc(out, bytes, flags)); }
int cudaFreeHost(void* block) { return enter(), noted(cuMemFreeHost(block)); }
int cudaMallocAsync(CUdeviceptr* out, size_t bytes, CUstream stream) {
  enter();
  const int status = noted(cuMemAllocAsync(out, bytes, stream));
  return ordered_bytes = stand_in_bytes(0), status;
}
int cudaFreeAsync(CUdeviceptr block, CUstream stream) {
  const int status = noted(cuMemFreeAsync(block, stream));
  return ordered_bytes = stand_in_bytes(0), status;
}
int cudaDeviceGetDefaultMemPool(CUmemoryPool* out, int of) { return enter(), cuDeviceGetDefaultMemPool(out, of); }
int cudaMemPoolGetAttribute(CUmemoryPool pool, int which, size_t* bytes) { return *bytes = ordered_bytes, 0; }
int cudaStreamCreateWithPriority(CUstream* out, unsigned flags, int priority) {
  return enter(), cuStreamCreateWithPriority(out, flags, priority);
}
int cudaStreamIsCapturing(CUstream stream, int* status) { return *status = 0; }
int cudaDeviceGetStreamPriorityRange(int* least, int* greatest) { return *least = 0, *greatest = -1, 0; }
int cudaMemPoolSetAttribute(void) { return 0; }
int cudaLaunchKernel(void) { return 0; }
int cudaPeekAtLastError(void) { return last_error; }
int cudaMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, int kind, CUstream stream) {
  return cuMemcpyAsync(to, from, bytes, stream);
}
int cudaMemPoolTrimTo(void) { return 0; }
int cudaDeviceSynchronize(void) { return 0; }
int cudaStreamSynchronize(void) { return 0; }
/* clang-format on */
