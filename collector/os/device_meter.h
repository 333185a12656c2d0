// How much of a GPU's memory a process uses, as NVML has it. NVML is loaded when the first gauge is
// made, on a thread of its own, since it can take seconds to start and hangs with a broken device.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "collector/os/timed_socket.h"

namespace heapledger::os {

class DeviceGauge {
 public:
  using Uuid = std::array<uint8_t, 16>;
  struct Reading {
    uint64_t bytes = 0;  // Also 0 if NVML does not list the process.
    Clock::time_point time;
  };

  // It is read several times a second for as long as it lives.
  static std::shared_ptr<DeviceGauge> start(const Uuid& device, pid_t pid);

  DeviceGauge(const Uuid& device_uuid, pid_t process) : device(device_uuid), pid(process) {}

  // The latest one, once.
  std::optional<Reading> take() {
    const std::lock_guard lock(mutex_);
    return std::exchange(reading_, std::nullopt);
  }
  void put(const Reading& reading) {
    const std::lock_guard lock(mutex_);
    reading_ = reading;
  }

  const Uuid device;
  const pid_t pid;

 private:
  std::mutex mutex_;
  std::optional<Reading> reading_;
};

}  // namespace heapledger::os
