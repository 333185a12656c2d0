// The leak scan that comes before all exit handlers, for scan/device_index.h. libc runs those from
// the latest, so ours is registered again after each of the program's. Without a ReentrancyGuard.
#pragma once

namespace heapledger::driver_exit {

// The program has a block of the CUDA driver's. Until then the next does nothing.
void prepare();

// The program has registered a handler, which goes when `module` is unloaded.
void stay_first(void* module);

}  // namespace heapledger::driver_exit
