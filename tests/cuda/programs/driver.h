/* The part of the CUDA driver's interface that the stand-in has. With -DTOOLKIT the types and
 * numbers are NVIDIA's own, and the compiler compares each signature with theirs. */
#pragma once
#include <stddef.h>
#include <stdint.h>

#ifdef TOOLKIT
#include <cuda.h>
#undef cuCtxDestroy
#undef cuDevicePrimaryCtxRelease
#undef cuDevicePrimaryCtxReset
#else
typedef int CUresult, CUdevice, CUstreamCaptureStatus, CUstreamCaptureMode, CUpointer_attribute,
    CUdriverProcAddressQueryResult, CUmemAllocationType;
typedef uint64_t cuuint64_t;
typedef unsigned long long CUdeviceptr, CUmemGenericAllocationHandle;
typedef void *CUcontext, *CUstream, *CUevent, *CUarray, *CUmipmappedArray, *CUmemoryPool, *CUgraph,
    CUctxCreateParams;
enum {
  CU_MEM_ALLOCATION_TYPE_PINNED = 1,
  CU_MEM_ALLOCATION_TYPE_MANAGED = 2,
  CU_MEM_LOCATION_TYPE_DEVICE = 1,
  CU_MEM_LOCATION_TYPE_HOST = 2,
  CU_MEMORYTYPE_HOST = 1,
  CU_MEMORYTYPE_DEVICE = 2,
  CU_AD_FORMAT_UNSIGNED_INT8 = 0x01,
  CU_AD_FORMAT_HALF = 0x10,
  CU_AD_FORMAT_FLOAT = 0x20,
  CU_AD_FORMAT_BC1_UNORM = 0x91,
  CUDA_ARRAY3D_LAYERED = 0x01,
  CUDA_ARRAY3D_SPARSE = 0x40,
  CU_POINTER_ATTRIBUTE_RANGE_START_ADDR = 11,
  CU_POINTER_ATTRIBUTE_RANGE_SIZE = 12,
  CUDA_ERROR_INVALID_VALUE = 1,
  CUDA_ERROR_OUT_OF_MEMORY = 2,
  CUDA_ERROR_DEINITIALIZED = 4,
  CUDA_ERROR_INVALID_CONTEXT = 201,
};
typedef struct {
  char bytes[16];
} CUuuid;
typedef struct {
  int type, id;
} CUmemLocation;
typedef struct {
  int type, handles;
  CUmemLocation location;
  char more[16];
} CUmemAllocationProp;
typedef struct {
  int allocType, handles;
  CUmemLocation location;
  char more[72];
} CUmemPoolProps;
typedef struct {
  size_t Width, Height;
  int Format;
  unsigned NumChannels;
} CUDA_ARRAY_DESCRIPTOR;
typedef struct {
  size_t Width, Height, Depth;
  int Format;
  unsigned NumChannels, Flags;
} CUDA_ARRAY3D_DESCRIPTOR;
#define PLACE(side)         \
  int side##MemoryType;     \
  void* side##Host;         \
  CUdeviceptr side##Device; \
  CUarray side##Array
typedef struct {
  size_t srcXInBytes, srcY;
  PLACE(src);
  size_t srcPitch;
  size_t dstXInBytes, dstY;
  PLACE(dst);
  size_t dstPitch;
  size_t WidthInBytes, Height;
} CUDA_MEMCPY2D;
typedef struct {
  size_t srcXInBytes, srcY, srcZ, srcLOD;
  PLACE(src);
  void* srcContext;
  size_t srcPitch, srcHeight;
  size_t dstXInBytes, dstY, dstZ, dstLOD;
  PLACE(dst);
  void* dstContext;
  size_t dstPitch, dstHeight;
  size_t WidthInBytes, Height, Depth;
} CUDA_MEMCPY3D, CUDA_MEMCPY3D_PEER;
#endif

/* X(name, version, parameters...) */
/* clang-format off */
#define STATEFUL_FUNCTIONS(X) \
  X(cuGetProcAddress, _v2, const char*, void**, int, cuuint64_t, CUdriverProcAddressQueryResult*) \
  X(cuInit, , unsigned) \
  X(cuDeviceGet, , CUdevice*, int) \
  X(cuDeviceGetUuid, _v2, CUuuid*, CUdevice) \
  X(cuCtxCreate, _v4, CUcontext*, CUctxCreateParams*, unsigned, CUdevice) \
  X(cuCtxDestroy, _v2, CUcontext) \
  X(cuCtxDetach, , CUcontext) \
  X(cuCtxSetCurrent, , CUcontext) \
  X(cuCtxGetCurrent, , CUcontext*) \
  X(cuCtxGetDevice, , CUdevice*) \
  X(cuDevicePrimaryCtxRetain, , CUcontext*, CUdevice) \
  X(cuDevicePrimaryCtxRelease, , CUdevice) \
  X(cuDevicePrimaryCtxReset, , CUdevice) \
  X(cuDevicePrimaryCtxGetState, , CUdevice, unsigned*, int*) \
  X(cuMemGetInfo, _v2, size_t*, size_t*) \
  X(cuPointerGetAttribute, , void*, CUpointer_attribute, CUdeviceptr) \
  X(cuMemAlloc, _v2, CUdeviceptr*, size_t) \
  X(cuMemAllocPitch, _v2, CUdeviceptr*, size_t*, size_t, size_t, unsigned) \
  X(cuMemAllocManaged, , CUdeviceptr*, size_t, unsigned) \
  X(cuMemFree, _v2, CUdeviceptr) \
  X(cuMemAllocHost, _v2, void**, size_t) \
  X(cuMemHostAlloc, , void**, size_t, unsigned) \
  X(cuMemFreeHost, , void*) \
  X(cuMemHostRegister, _v2, void*, size_t, unsigned) \
  X(cuMemHostUnregister, , void*) \
  X(cuMemAllocAsync, , CUdeviceptr*, size_t, CUstream) \
  X(cuMemAllocFromPoolAsync, , CUdeviceptr*, size_t, CUmemoryPool, CUstream) \
  X(cuMemFreeAsync, , CUdeviceptr, CUstream) \
  X(cuMemPoolCreate, , CUmemoryPool*, const CUmemPoolProps*) \
  X(cuMemPoolDestroy, , CUmemoryPool) \
  X(cuDeviceGetDefaultMemPool, , CUmemoryPool*, CUdevice) \
  X(cuDeviceGetMemPool, , CUmemoryPool*, CUdevice) \
  X(cuMemGetDefaultMemPool, , CUmemoryPool*, CUmemLocation*, CUmemAllocationType) \
  X(cuMemGetMemPool, , CUmemoryPool*, CUmemLocation*, CUmemAllocationType) \
  X(cuArrayCreate, _v2, CUarray*, const CUDA_ARRAY_DESCRIPTOR*) \
  X(cuArray3DCreate, _v2, CUarray*, const CUDA_ARRAY3D_DESCRIPTOR*) \
  X(cuMipmappedArrayCreate, , CUmipmappedArray*, const CUDA_ARRAY3D_DESCRIPTOR*, unsigned) \
  X(cuArrayDestroy, , CUarray) \
  X(cuMipmappedArrayDestroy, , CUmipmappedArray) \
  X(cuMemCreate, , CUmemGenericAllocationHandle*, size_t, const CUmemAllocationProp*, unsigned long long) \
  X(cuMemRetainAllocationHandle, , CUmemGenericAllocationHandle*, void*) \
  X(cuMemRelease, , CUmemGenericAllocationHandle) \
  X(cuMemAddressReserve, , CUdeviceptr*, size_t, size_t, CUdeviceptr, unsigned long long) \
  X(cuMemAddressFree, , CUdeviceptr, size_t) \
  X(cuMemMap, , CUdeviceptr, size_t, size_t, CUmemGenericAllocationHandle, unsigned long long) \
  X(cuMemUnmap, , CUdeviceptr, size_t) \
  X(cuStreamCreate, , CUstream*, unsigned) \
  X(cuStreamCreateWithPriority, , CUstream*, unsigned, int) \
  X(cuStreamDestroy, _v2, CUstream) \
  X(cuStreamBeginCapture, _v2, CUstream, CUstreamCaptureMode) \
  X(cuStreamEndCapture, , CUstream, CUgraph*) \
  X(cuStreamIsCapturing, , CUstream, CUstreamCaptureStatus*) \
  X(cuEventCreate, , CUevent*, unsigned) \
  X(cuEventDestroy, _v2, CUevent)

/* These move nothing. */
#define COPY_FUNCTIONS(X) \
  X(cuMemcpy, , CUdeviceptr, CUdeviceptr, size_t) \
  X(cuMemcpyAsync, , CUdeviceptr, CUdeviceptr, size_t, CUstream) \
  X(cuMemcpyHtoD, _v2, CUdeviceptr, const void*, size_t) \
  X(cuMemcpyHtoDAsync, _v2, CUdeviceptr, const void*, size_t, CUstream) \
  X(cuMemcpyDtoH, _v2, void*, CUdeviceptr, size_t) \
  X(cuMemcpyDtoHAsync, _v2, void*, CUdeviceptr, size_t, CUstream) \
  X(cuMemcpyDtoD, _v2, CUdeviceptr, CUdeviceptr, size_t) \
  X(cuMemcpyDtoDAsync, _v2, CUdeviceptr, CUdeviceptr, size_t, CUstream) \
  X(cuMemcpyPeer, , CUdeviceptr, CUcontext, CUdeviceptr, CUcontext, size_t) \
  X(cuMemcpyPeerAsync, , CUdeviceptr, CUcontext, CUdeviceptr, CUcontext, size_t, CUstream) \
  X(cuMemcpyHtoA, _v2, CUarray, size_t, const void*, size_t) \
  X(cuMemcpyHtoAAsync, _v2, CUarray, size_t, const void*, size_t, CUstream) \
  X(cuMemcpyAtoH, _v2, void*, CUarray, size_t, size_t) \
  X(cuMemcpyAtoHAsync, _v2, void*, CUarray, size_t, size_t, CUstream) \
  X(cuMemcpyDtoA, _v2, CUarray, size_t, CUdeviceptr, size_t) \
  X(cuMemcpyAtoD, _v2, CUdeviceptr, CUarray, size_t, size_t) \
  X(cuMemcpy2D, _v2, const CUDA_MEMCPY2D*) \
  X(cuMemcpy2DUnaligned, _v2, const CUDA_MEMCPY2D*) \
  X(cuMemcpy2DAsync, _v2, const CUDA_MEMCPY2D*, CUstream) \
  X(cuMemcpy3D, _v2, const CUDA_MEMCPY3D*) \
  X(cuMemcpy3DAsync, _v2, const CUDA_MEMCPY3D*, CUstream) \
  X(cuMemcpy3DPeer, , const CUDA_MEMCPY3D_PEER*) \
  X(cuMemcpy3DPeerAsync, , const CUDA_MEMCPY3D_PEER*, CUstream)
/* clang-format on */

#define DECLARE(name, version, ...) CUresult name##version(__VA_ARGS__);
STATEFUL_FUNCTIONS(DECLARE)
COPY_FUNCTIONS(DECLARE)
DECLARE(cuMemAllocAsync, _ptsz, CUdeviceptr*, size_t, CUstream)

/* The stand-in's own. */
void stand_in_use_unseen(size_t bytes); /* As a module or a graph does. */
CUdeviceptr stand_in_import(void);      /* A block that no hooked call has made. */
void stand_in_refuse_frees(int status); /* From now on. */
void stand_in_raise_in_copies(int signal);
size_t stand_in_bytes(CUdevice device); /* In blocks. */
