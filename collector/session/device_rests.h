// Fills in the heaps of a process that hold what no call shows: NVML's figure for it on a device,
// less its blocks there.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "collector/ledger/process_decoder.h"
#include "collector/os/device_meter.h"

namespace heapledger::session {

class DeviceRests {
 public:
  // After each chunk. It never waits.
  void update(ledger::ProcessDecoder& decoder, pid_t pid);

 private:
  struct Device {
    uint32_t rest_heap = 0;
    uint32_t blocks_heap = 0;
    std::shared_ptr<os::DeviceGauge> gauge;
    // A reading waits for the process's figures to catch up, and is set against the most that they
    // may have been around it: what was outstanding before, and all that came since.
    std::optional<os::DeviceGauge::Reading> waiting{};
    ledger::Totals before{};
  };

  void add_new_devices(const ledger::Process& process, pid_t pid);

  std::vector<Device> devices_;
  uint32_t known_heaps_ = 0;
};

}  // namespace heapledger::session
