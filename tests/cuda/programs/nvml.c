/* Stands in for libnvidia-ml.so.1, with the figures that driver.c leaves in STAND_IN_USAGE. With
 * -DTOOLKIT the types are NVIDIA's own. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef TOOLKIT
#include <nvml.h>
#else
typedef int nvmlReturn_t;
typedef void* nvmlDevice_t;
typedef struct {
  unsigned pid;
  unsigned long long usedGpuMemory;
  unsigned instances[2];
} nvmlProcessInfo_t;
#endif

nvmlReturn_t nvmlInit_v2(void) { return 0; }

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char* uuid, nvmlDevice_t* device) {
  if (!strcmp(uuid, "GPU-00112233-4455-6677-8899-aabbccddee00")) return *device = (void*)1, 0;
  if (!strcmp(uuid, "MIG-00112233-4455-6677-8899-aabbccddee01")) return *device = (void*)2, 0;
  return 6;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned* count,
                                                     nvmlProcessInfo_t* uses) {
  unsigned pid = 0;
  unsigned long long bytes[2] = {0};
  FILE* file = getenv("STAND_IN_USAGE") ? fopen(getenv("STAND_IN_USAGE"), "r") : NULL;
  if (!file) return *count = 0;
  fscanf(file, "%u %llu %llu", &pid, &bytes[0], &bytes[1]);
  fclose(file);
  uses[0] = (nvmlProcessInfo_t){1, 5ULL << 30}; /* Somebody else. */
  uses[1] = (nvmlProcessInfo_t){pid, bytes[(long)device - 1]};
  return *count = 2, 0;
}

#ifndef TOOLKIT
/* PyTorch insists on these. */
int nvmlDeviceGetHandleByPciBusId_v2(void) { return 0; }
int nvmlDeviceGetNvLinkRemoteDeviceType(void) { return 0; }
int nvmlDeviceGetNvLinkRemotePciInfo_v2(void) { return 0; }
int nvmlDeviceGetGpuFabricInfoV(void) { return 0; }
int nvmlSystemGetCudaDriverVersion_v2(int* version) { return *version = 12090, 0; }
int nvmlDeviceGetComputeRunningProcesses(void* device, unsigned* count) { return *count = 0; }
#endif
