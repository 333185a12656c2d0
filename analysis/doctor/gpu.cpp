#include "analysis/doctor/gpu.h"

#include <dlfcn.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "analysis/base/text.h"

namespace heapledger::doctor {
namespace {

constexpr wire::Amount kTrialBlock = {.bytes = 1'234'567, .blocks = 1};

enum GpuTrialStatus : uint8_t { kAllocated = 0, kNoDriver = 10, kNoDevice, kNoAllocation };

// As the CUDA runtime finds them: from 11.3 on through the driver, and before by name.
class Driver {
 public:
  explicit Driver(void* library)
      : library_(library),
        look_up_(reinterpret_cast<LookUp*>(dlsym(library, "cuGetProcAddress"))) {}

  template <class... Argument>
  bool call(const std::string& name, const char* version, Argument... argument) const {
    constexpr int kFirstWithLookUp = 11030;
    void* function = nullptr;
    if (look_up_ != nullptr) {
      look_up_(name.c_str(), &function, kFirstWithLookUp, 0);
    } else {
      function = dlsym(library_, (name + version).c_str());
    }
    return function != nullptr &&
           reinterpret_cast<int (*)(Argument...)>(function)(argument...) == 0;
  }

 private:
  using LookUp = int(const char* name, void** function, int version, uint64_t flags);

  void* library_;
  LookUp* look_up_;
};

void judge_gpu_trial(const ledger::Process& process, Checks& checks) {
  const bool was_seen = std::ranges::any_of(process.heaps, [](const ledger::Heap& heap) {
    return heap.name == wire::kCudaHeap && heap.totals.allocated == kTrialBlock;
  });
  if (!was_seen) {
    checks.push_back({Grade::kWarning,
                      "A trial allocation on the GPU was not seen, so reports will lack device "
                      "memory."});
    return;
  }
  checks.push_back({Grade::kOk, "A trial allocation on the GPU was seen."});
  const auto rest = std::ranges::find_if(process.heaps, [](const ledger::Heap& heap) {
    return !heap.device_uuid.empty() && heap.peak.bytes != 0;
  });
  checks.push_back(
      rest != process.heaps.end()
          ? Check{Grade::kOk, analysis::cat("NVML gave its context as ",
                                            analysis::format_bytes(rest->peak.bytes), ".")}
          : Check{Grade::kWarning,
                  "NVML gave no figure for it, as happens in containers, so contexts, modules and "
                  "graphs will not be counted."});
}

}  // namespace

void check_gpu(supervisor::Supervisor& supervisor, supervisor::RunRequest request, Checks& checks) {
  request.command.back() = kGpuTrialArgument;
  const absl::StatusOr<supervisor::RunResult> result = supervisor.run(request);
  const int status = result.ok() ? result->exit_status : -1;
  if (status == kNoDriver) return;
  if (status == kNoDevice) {
    checks.push_back({Grade::kWarning, "CUDA's driver is there, but finds no usable GPU."});
  } else if (status != kAllocated || result->account.ledger.processes.empty()) {
    checks.push_back(
        {Grade::kWarning,
         status == kNoAllocation
             ? "The GPU refused a trial allocation; it may be full or in exclusive use."
             : analysis::cat("A trial run on the GPU ended with the status ", status, ".")});
  } else {
    judge_gpu_trial(result->account.ledger.processes.front(), checks);
  }
}

int act_as_gpu_trial() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  if (library == nullptr) return kNoDriver;
  const Driver driver(library);
  int device = 0;
  if (!driver.call("cuInit", "", 0U) || !driver.call("cuDeviceGet", "", &device, 0))
    return kNoDevice;
  void* context = nullptr;
  uint64_t block = 0;
  if (!driver.call("cuDevicePrimaryCtxRetain", "", &context, device) ||
      !driver.call("cuCtxSetCurrent", "", context) ||
      !driver.call("cuMemAlloc", "_v2", &block, kTrialBlock.bytes)) {
    return kNoAllocation;
  }
  std::this_thread::sleep_for(std::chrono::seconds(2));  // For NVML.
  driver.call("cuMemFree", "_v2", block);
  return kAllocated;
}

}  // namespace heapledger::doctor
