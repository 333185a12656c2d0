#include "collector/os/device_meter.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <dlfcn.h>

#include <algorithm>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "collector/os/signals.h"

namespace heapledger::os {
namespace {

class Nvml {
 public:
  struct Use {  // nvmlProcessInfo_v2_t
    uint32_t pid;
    uint64_t bytes;
    uint32_t gpu_instance;
    uint32_t compute_instance;
  };

  bool start() {
    void* library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
    if (library == nullptr) return false;
    const auto initialise = reinterpret_cast<int (*)()>(dlsym(library, "nvmlInit_v2"));
    find_device_ = reinterpret_cast<FindDevice*>(dlsym(library, "nvmlDeviceGetHandleByUUID"));
    list_uses_ =
        reinterpret_cast<ListUses*>(dlsym(library, "nvmlDeviceGetComputeRunningProcesses_v3"));
    return initialise != nullptr && find_device_ != nullptr && list_uses_ != nullptr &&
           initialise() == 0;
  }

  [[nodiscard]] std::optional<std::vector<Use>> uses_of(const DeviceGauge::Uuid& uuid) const {
    constexpr uint32_t kMostProcesses = 1024;
    std::string name = absl::BytesToHexString({reinterpret_cast<const char*>(uuid.data()), 16});
    for (const size_t dash : {20, 16, 12, 8}) name.insert(dash, 1, '-');
    for (const char* kind : {"GPU-", "MIG-"}) {
      void* device = nullptr;
      if (find_device_(absl::StrCat(kind, name).c_str(), &device) != 0) continue;
      uint32_t count = kMostProcesses;
      std::vector<Use> uses(count);
      if (list_uses_(device, &count, uses.data()) != 0) break;
      uses.resize(count);
      return uses;
    }
    return std::nullopt;
  }

 private:
  using FindDevice = int(const char* uuid, void** device);
  using ListUses = int(void* device, uint32_t* count, Use* uses);

  FindDevice* find_device_ = nullptr;
  ListUses* list_uses_ = nullptr;
};

// Never destroyed: its thread may be inside NVML when the process ends.
class Meter {
 public:
  Meter() {
    sigset_t all_signals;
    sigfillset(&all_signals);
    const ScopedSignalMask inherited(SIG_SETMASK, all_signals);
    std::thread([this] { run(); }).detach();
  }

  void add(const std::shared_ptr<DeviceGauge>& gauge) {
    const std::lock_guard lock(mutex_);
    std::erase_if(gauges_, [](const std::weak_ptr<DeviceGauge>& old) { return old.expired(); });
    gauges_.push_back(gauge);
  }

 private:
  using ByDevice = std::map<DeviceGauge::Uuid, std::vector<std::shared_ptr<DeviceGauge>>>;

  ByDevice living_gauges() {
    const std::lock_guard lock(mutex_);
    ByDevice living;
    for (const std::weak_ptr<DeviceGauge>& known : gauges_) {
      if (const auto gauge = known.lock()) living[gauge->device].push_back(gauge);
    }
    return living;
  }

  void read(const DeviceGauge::Uuid& device,
            const std::vector<std::shared_ptr<DeviceGauge>>& gauges) {
    constexpr uint64_t kNotAvailable = UINT64_MAX;
    const auto uses = nvml_.uses_of(device);
    if (!uses) return;
    for (const std::shared_ptr<DeviceGauge>& gauge : gauges) {
      const auto own = std::ranges::find(*uses, static_cast<uint32_t>(gauge->pid), &Nvml::Use::pid);
      const uint64_t bytes = own == uses->end() ? 0 : own->bytes;
      if (bytes != kNotAvailable) gauge->put({bytes, Clock::now()});
    }
  }

  void run() {
    if (!nvml_.start()) return;
    // A call may be slow, and gets a twentieth of the time at most.
    for (Clock::duration pause{};; std::this_thread::sleep_for(pause)) {
      const Clock::time_point start = Clock::now();
      for (const auto& [device, gauges] : living_gauges()) read(device, gauges);
      pause =
          std::max<Clock::duration>(std::chrono::milliseconds(200), 20 * (Clock::now() - start));
    }
  }

  Nvml nvml_;
  std::mutex mutex_;
  std::vector<std::weak_ptr<DeviceGauge>> gauges_;
};

}  // namespace

std::shared_ptr<DeviceGauge> DeviceGauge::start(const Uuid& device, pid_t pid) {
  static Meter& meter = *new Meter;
  auto gauge = std::make_shared<DeviceGauge>(device, pid);
  meter.add(gauge);
  return gauge;
}

}  // namespace heapledger::os
