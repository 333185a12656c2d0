#include "collector/session/device_rests.h"

#include <algorithm>

namespace heapledger::session {

void DeviceRests::add_new_devices(const ledger::Process& process, pid_t pid) {
  for (; known_heaps_ < process.heaps.size(); ++known_heaps_) {
    const ledger::Heap& rest = process.heaps[known_heaps_];
    os::DeviceGauge::Uuid uuid;
    if (rest.device_uuid.size() != uuid.size()) continue;
    const auto blocks = std::ranges::find_if(process.heaps, [&](const ledger::Heap& heap) {
      return heap.name == wire::kCudaHeap && heap.device == rest.device;
    });
    if (blocks == process.heaps.end()) continue;
    std::ranges::copy(rest.device_uuid, uuid.begin());
    devices_.push_back({known_heaps_, static_cast<uint32_t>(blocks - process.heaps.begin()),
                        os::DeviceGauge::start(uuid, pid)});
  }
}

void DeviceRests::update(ledger::ProcessDecoder& decoder, pid_t pid) {
  constexpr std::chrono::milliseconds kLongestLag{100};
  add_new_devices(decoder.process(), pid);
  for (Device& device : devices_) {
    // One that is taken while another waits is passed over.
    if (const auto reading = device.gauge->take(); !device.waiting) device.waiting = reading;
    if (device.waiting && os::Clock::now() < device.waiting->time + kLongestLag) continue;
    const ledger::Heap& blocks = decoder.process().heaps[device.blocks_heap];
    const uint64_t since = blocks.totals.allocated.bytes - device.before.allocated.bytes;
    const uint64_t most = std::min(device.before.outstanding.bytes + since, blocks.peak.bytes);
    // A lower figure says nothing: it may be another process's, or the context has just ended.
    if (device.waiting && device.waiting->bytes >= most)
      decoder.set_measured_bytes(device.rest_heap, device.waiting->bytes - most);
    device.waiting.reset();
    device.before = blocks.totals;
  }
}

}  // namespace heapledger::session
