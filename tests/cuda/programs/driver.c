/* Stands in for libcuda.so.1, with two devices of 8 GiB. Like the real one it is linked with
 * -Bsymbolic, keeps a record of each block in malloc's heap, and answers cuGetProcAddress with its
 * exported functions. STAND_IN_TRACE prints each call; STAND_IN_USAGE names a file for nvml.c. */
#include "driver.h"

#include <pthread.h>
#include <search.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum Kind { kDevice, kManaged, kPinned, kRegistered, kReserved, kMapped, kPhysical, kHandle };
typedef struct {
  int device, references;
} Context;
typedef struct Record {
  enum Kind kind;
  CUdeviceptr key;
  size_t bytes;
  int device, references, is_capturing;
  Context* context;
  struct Record *physical, *next, **link;
} Record;

static const size_t kCapacity = 8UL << 30;
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static Context primaries[2] = {{0}, {1}};
static __thread Context* current;
static __thread int own_stream_is_capturing;
static Record* records;
static void* by_key;
static CUdeviceptr next_address = 0x31d7a5e00000, last_freed;
static size_t used[2], unseen, last_freed_bytes;
static int refusal, traces;
static const char* usage_file;
static int stand_in_raises;

__attribute__((constructor)) static void start(void) {
  traces = getenv("STAND_IN_TRACE") != NULL;
  usage_file = getenv("STAND_IN_USAGE");
  if (getenv("STAND_IN_UNSEEN")) unseen = strtoul(getenv("STAND_IN_UNSEEN"), NULL, 10);
}

static void leave(const char** name) {
  if (traces) dprintf(1, "%s\n", *name);
  if (usage_file) {
    char draft[4096];
    snprintf(draft, sizeof draft, "%s.new", usage_file);
    FILE* file = fopen(draft, "w");
    fprintf(file, "%d %zu %zu\n", getpid(), used[0] + unseen, used[1]);
    fclose(file);
    rename(draft, usage_file);
  }
  pthread_mutex_unlock(&lock);
}
#define ENTER                \
  pthread_mutex_lock(&lock); \
  __attribute__((cleanup(leave))) const char* name_of_call = __func__

static int compare(const void* left, const void* right) {
  const Record *one = left, *other = right;
  if (one->kind != other->kind) return (int)one->kind - (int)other->kind;
  return (one->key > other->key) - (one->key < other->key);
}

static Record* find(enum Kind kind, CUdeviceptr key) {
  Record** found = tfind(&(Record){kind, key}, &by_key, compare);
  return found ? *found : NULL;
}

static Record* add(enum Kind kind, CUdeviceptr key, size_t bytes, int device, Context* context) {
  Record* record = malloc(sizeof *record);
  *record = (Record){kind, key ? key : (CUdeviceptr)record, bytes, device, 1, 0, context};
  if ((record->next = records)) records->link = &record->next;
  *(record->link = &records) = record;
  if (kind == kDevice || kind == kPhysical) used[device] += bytes;
  tsearch(record, &by_key, compare);
  return record;
}

static CUresult drop(Record* record) {
  if (refusal) return refusal;
  if (!record) return getenv("STAND_IN_LENIENT") ? 0 : CUDA_ERROR_INVALID_VALUE;
  if (--record->references) return 0;
  if (record->kind == kDevice || record->kind == kPhysical) used[record->device] -= record->bytes;
  if (record->kind == kDevice) last_freed = record->key, last_freed_bytes = record->bytes;
  if (record->kind == kManaged || record->kind == kPinned)
    munmap((void*)record->key, record->bytes);
  tdelete(record, &by_key, compare);
  if ((*record->link = record->next)) record->next->link = record->link;
  free(record);
  return 0;
}

/* Device addresses can be neither read nor written, and are used again. */
static CUresult take(enum Kind kind, void* out, size_t bytes, int device, Context* context) {
  if (!current) return CUDA_ERROR_INVALID_CONTEXT;
  if (kind != kReserved && bytes > kCapacity - used[device]) return CUDA_ERROR_OUT_OF_MEMORY;
  CUdeviceptr key = 0;
  if (kind == kManaged || kind == kPinned) {
    key = (CUdeviceptr)mmap(0, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  } else if (kind == kDevice && last_freed && bytes <= last_freed_bytes) {
    key = last_freed, last_freed = 0;
  } else if (kind == kDevice || kind == kReserved) {
    key = next_address, next_address += (bytes | 0xffff) + 1;
  }
  memcpy(out, &add(kind, key, bytes, device, context)->key, sizeof key);
  return 0;
}

static CUresult take_here(enum Kind kind, void* out, size_t bytes) {
  return take(kind, out, bytes, current ? current->device : 0, current);
}

static void clear(Context* context) {
  for (Record *record = records, *next; record; record = next) {
    next = record->next;
    if (record->context == context) drop(record);
  }
}

static CUresult destroy(Context* context) {
  clear(context);
  if (current == context) current = NULL;
  free(context);
  return 0;
}

static Record* handle(void* value) { return find(kHandle, (CUdeviceptr)value); }

static int* capture_of(CUstream stream) {
  static __thread int never;
  return stream == (CUstream)2 ? &own_stream_is_capturing
         : handle(stream)      ? &handle(stream)->is_capturing
                               : &never;
}

static CUresult take_ordered(CUdeviceptr* out, size_t bytes, CUmemoryPool pool, CUstream stream) {
  const Record* owner = handle(pool) ? handle(pool) : handle(stream);
  if (*capture_of(stream)) return *out = 0x200000000000, 0;
  return take(kDevice, out, bytes, owner ? owner->device : current->device, NULL);
}

static CUresult give(CUdeviceptr address) {
  if (address == 0 || address == 0x200000000000) return 0;
  return drop(find(kDevice, address) ? find(kDevice, address) : find(kManaged, address));
}

/* clang-format off */
CUresult cuInit(unsigned flags) { ENTER; return getenv("STAND_IN_NO_DEVICE") ? 100 : 0; }
CUresult cuDeviceGet(CUdevice* out, int ordinal) { ENTER; return *out = ordinal, 0; }
CUresult cuDeviceGetUuid_v2(CUuuid* out, CUdevice device) {
  ENTER;
  for (int i = 0; i < 16; i++) out->bytes[i] = i == 15 ? device : 0x11 * i;
  return 0;
}
CUresult cuCtxCreate_v4(CUcontext* out, CUctxCreateParams* more, unsigned flags, CUdevice device) {
  ENTER;
  *(current = malloc(sizeof *current)) = (Context){device, 1};
  return *out = (CUcontext)current, 0;
}
CUresult cuCtxDestroy_v2(CUcontext context) { ENTER; return destroy((Context*)context); }
CUresult cuCtxDetach(CUcontext context) { ENTER; return destroy((Context*)context); }
CUresult cuCtxSetCurrent(CUcontext context) { ENTER; return current = (Context*)context, 0; }
CUresult cuCtxGetCurrent(CUcontext* out) { ENTER; return *out = (CUcontext)current, 0; }
CUresult cuCtxGetDevice(CUdevice* out) {
  ENTER;
  return current ? (*out = current->device, 0) : CUDA_ERROR_INVALID_CONTEXT;
}
CUresult cuDevicePrimaryCtxRetain(CUcontext* out, CUdevice device) {
  ENTER;
  primaries[device].references++;
  return *out = (CUcontext)&primaries[device], 0;
}
CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  ENTER;
  if (--primaries[device].references == 0) clear(&primaries[device]);
  return 0;
}
CUresult cuDevicePrimaryCtxReset(CUdevice device) { ENTER; return clear(&primaries[device]), 0; }
CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* is_active) {
  ENTER;
  return *flags = 0, *is_active = primaries[device].references > 0, 0;
}
CUresult cuMemGetInfo_v2(size_t* left, size_t* all) {
  ENTER;
  return *all = kCapacity, *left = kCapacity - used[current->device], 0;
}
CUresult cuPointerGetAttribute(void* out, CUpointer_attribute which, CUdeviceptr address) {
  ENTER;
  if (!find(kDevice, address)) return CUDA_ERROR_INVALID_VALUE;
  if (which == CU_POINTER_ATTRIBUTE_RANGE_SIZE) return *(size_t*)out = find(kDevice, address)->bytes, 0;
  if (which != CU_POINTER_ATTRIBUTE_RANGE_START_ADDR) return CUDA_ERROR_INVALID_VALUE;
  return *(CUdeviceptr*)out = address, 0;
}

CUresult cuMemAlloc_v2(CUdeviceptr* out, size_t bytes) { ENTER; return take_here(kDevice, out, bytes); }
CUresult cuMemAllocPitch_v2(CUdeviceptr* out, size_t* pitch, size_t width, size_t rows, unsigned element) {
  ENTER;
  *pitch = (width + 511) / 512 * 512;
  return take_here(kDevice, out, *pitch * rows);
}
CUresult cuMemAllocManaged(CUdeviceptr* out, size_t bytes, unsigned flags) { ENTER; return take_here(kManaged, out, bytes); }
CUresult cuMemFree_v2(CUdeviceptr address) { ENTER; return give(address); }
CUresult cuMemAllocHost_v2(void** out, size_t bytes) { ENTER; return take_here(kPinned, out, bytes); }
CUresult cuMemHostAlloc(void** out, size_t bytes, unsigned flags) { ENTER; return take_here(kPinned, out, bytes); }
CUresult cuMemFreeHost(void* block) { ENTER; return drop(find(kPinned, (CUdeviceptr)block)); }
CUresult cuMemHostRegister_v2(void* block, size_t bytes, unsigned flags) {
  ENTER;
  return add(kRegistered, (CUdeviceptr)block, bytes, 0, current), 0;
}
CUresult cuMemHostUnregister(void* block) { ENTER; return drop(find(kRegistered, (CUdeviceptr)block)); }

CUresult cuMemAllocAsync(CUdeviceptr* out, size_t bytes, CUstream stream) { ENTER; return take_ordered(out, bytes, NULL, stream); }
CUresult cuMemAllocAsync_ptsz(CUdeviceptr* out, size_t bytes, CUstream stream) {
  ENTER;
  return take_ordered(out, bytes, NULL, stream ? stream : (CUstream)2);
}
CUresult cuMemAllocFromPoolAsync(CUdeviceptr* out, size_t bytes, CUmemoryPool pool, CUstream stream) {
  ENTER;
  return take_ordered(out, bytes, pool, stream);
}
CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) { ENTER; return give(address); }
CUresult cuMemPoolCreate(CUmemoryPool* out, const CUmemPoolProps* wanted) { ENTER; return take(kHandle, out, 0, wanted->location.id, NULL); }
CUresult cuMemPoolDestroy(CUmemoryPool pool) { ENTER; return drop(handle(pool)); }
CUresult cuDeviceGetDefaultMemPool(CUmemoryPool* out, CUdevice device) { ENTER; return take(kHandle, out, 0, device, NULL); }
CUresult cuDeviceGetMemPool(CUmemoryPool* out, CUdevice device) { ENTER; return take(kHandle, out, 0, device, NULL); }
CUresult cuMemGetDefaultMemPool(CUmemoryPool* out, CUmemLocation* at, CUmemAllocationType type) { ENTER; return take(kHandle, out, 0, at->id, NULL); }
CUresult cuMemGetMemPool(CUmemoryPool* out, CUmemLocation* at, CUmemAllocationType type) { ENTER; return take(kHandle, out, 0, at->id, NULL); }

CUresult cuArrayCreate_v2(CUarray* out, const CUDA_ARRAY_DESCRIPTOR* shape) { ENTER; return take_here(kHandle, out, 0); }
CUresult cuArray3DCreate_v2(CUarray* out, const CUDA_ARRAY3D_DESCRIPTOR* shape) { ENTER; return take_here(kHandle, out, 0); }
CUresult cuMipmappedArrayCreate(CUmipmappedArray* out, const CUDA_ARRAY3D_DESCRIPTOR* shape, unsigned levels) {
  ENTER;
  return take_here(kHandle, out, 0);
}
CUresult cuArrayDestroy(CUarray array) { ENTER; return drop(handle(array)); }
CUresult cuMipmappedArrayDestroy(CUmipmappedArray array) { ENTER; return drop(handle(array)); }

CUresult cuMemCreate(CUmemGenericAllocationHandle* out, size_t bytes, const CUmemAllocationProp* wanted, unsigned long long flags) {
  ENTER;
  return take(kPhysical, out, bytes, wanted->location.id, NULL);
}
CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle* out, void* address) {
  ENTER;
  Record* physical = find(kMapped, (CUdeviceptr)address)->physical;
  return physical->references++, *out = physical->key, 0;
}
CUresult cuMemRelease(CUmemGenericAllocationHandle physical) { ENTER; return drop(find(kPhysical, physical)); }
CUresult cuMemAddressReserve(CUdeviceptr* out, size_t bytes, size_t alignment, CUdeviceptr hint, unsigned long long flags) {
  ENTER;
  return take(kReserved, out, bytes, 0, NULL);
}
CUresult cuMemAddressFree(CUdeviceptr address, size_t bytes) { ENTER; return drop(find(kReserved, address)); }
CUresult cuMemMap(CUdeviceptr address, size_t bytes, size_t offset, CUmemGenericAllocationHandle physical, unsigned long long flags) {
  ENTER;
  return (add(kMapped, address, bytes, 0, NULL)->physical = find(kPhysical, physical))->references++, 0;
}
CUresult cuMemUnmap(CUdeviceptr address, size_t bytes) {
  ENTER;
  for (const CUdeviceptr end = address + bytes; address < end;) {
    Record* mapping = find(kMapped, address);
    address += mapping->bytes;
    drop(mapping->physical), drop(mapping);
  }
  return 0;
}

CUresult cuStreamCreate(CUstream* out, unsigned flags) { ENTER; return take_here(kHandle, out, 0); }
CUresult cuStreamCreateWithPriority(CUstream* out, unsigned flags, int priority) { ENTER; return take_here(kHandle, out, 0); }
CUresult cuStreamDestroy_v2(CUstream stream) { ENTER; return drop(handle(stream)); }
CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode) { ENTER; return *capture_of(stream) = 1, 0; }
CUresult cuStreamEndCapture(CUstream stream, CUgraph* out) { ENTER; return *capture_of(stream) = 0; }
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* out) { ENTER; return *out = *capture_of(stream), 0; }
CUresult cuEventCreate(CUevent* out, unsigned flags) { ENTER; return take_here(kHandle, out, 0); }
CUresult cuEventDestroy_v2(CUevent event) { ENTER; return drop(handle(event)); }

#define DEFINE_COPY(name, version, ...) CUresult name##version(__VA_ARGS__) { if (stand_in_raises) raise(stand_in_raises); ENTER; return 0; }
COPY_FUNCTIONS(DEFINE_COPY)

void stand_in_use_unseen(size_t bytes) { ENTER; unseen += bytes; }
CUdeviceptr stand_in_import(void) { ENTER; CUdeviceptr address; return take_here(kDevice, &address, 1), address; }
void stand_in_raise_in_copies(int signal) { stand_in_raises = signal; }
void stand_in_refuse_frees(int status) { refusal = status; }
size_t stand_in_bytes(CUdevice device) { return used[device]; }
/* clang-format on */

static CUresult allocate_as_in_cuda_99(CUdeviceptr* out, size_t bytes) {
  return take_here(kDevice, out, bytes);
}

CUresult cuGetProcAddress_v2(const char* name, void** out, int version, cuuint64_t flags,
                             CUdriverProcAddressQueryResult* status) {
  ENTER;
#define ROW(name, version, ...) {#name, name##version},
  static const struct {
    const char* name;
    void* function;
  } table[] = {STATEFUL_FUNCTIONS(ROW) COPY_FUNCTIONS(ROW)};
  if (status) *status = 0;
  if (flags == 2 && !strcmp(name, "cuMemAllocAsync")) return *out = cuMemAllocAsync_ptsz, 0;
  if (version >= 99000 && !strcmp(name, "cuMemAlloc")) return *out = allocate_as_in_cuda_99, 0;
  for (size_t i = 0; i < sizeof table / sizeof *table; i++) {
    if (!strcmp(name, table[i].name)) return *out = table[i].function, 0;
  }
  return *out = NULL, 500;
}

CUresult look_up_as_in_cuda_11(const char*, void**, int, cuuint64_t) __asm__("cuGetProcAddress");
CUresult look_up_as_in_cuda_11(const char* name, void** out, int version, cuuint64_t flags) {
  return cuGetProcAddress_v2(name, out, version, flags, NULL);
}
