#include "interposer/hooks/cuda/queries.h"

#include <atomic>

#include "interposer/elf/object.h"
#include "interposer/hooks/cuda/api.h"

namespace heapledger::cuda::queries {
namespace {

enum Function : uint8_t { kInit, kContext, kDevice, kUuid, kPrimaryState, kCapture, kPointer };

// The second cuDeviceGetUuid tells the parts of a divided device apart.
constexpr auto kFunctionNames = std::to_array<std::string_view>(
    {"cuInit", "cuCtxGetCurrent", "cuCtxGetDevice", "cuDeviceGetUuid_v2",
     "cuDevicePrimaryCtxGetState", "cuStreamIsCapturing", "cuPointerGetAttribute"});

constinit std::array<std::atomic<uintptr_t>, kFunctionNames.size()> addresses{};

template <class... Argument>
bool ask(Function function, Argument... argument) {
  const uintptr_t address = addresses[function];
  return address != 0 &&
         reinterpret_cast<Status (*)(Argument...)>(address)(argument...) == Status::kSuccess;
}

}  // namespace

void adopt(const link_map& driver) {
  for (size_t function = 0; function < addresses.size(); ++function) {
    if (addresses[function] == 0)
      addresses[function] = elf::Object(driver).address_of_symbol(kFunctionNames[function]);
  }
}

void forget_library_at(Range extent) {
  for (std::atomic<uintptr_t>& address : addresses) {
    if (extent.contains(address)) address = 0;
  }
}

uintptr_t start_up_code() { return addresses[kInit]; }

uintptr_t current_context() {
  uintptr_t context = 0;
  return ask(kContext, &context) ? context : 0;
}

uint32_t current_device() {
  uint32_t device = 0;
  return ask(kDevice, &device) ? device : 0;
}

bool uuid_of(uint32_t device, std::array<char, 16>& uuid) {
  return ask(kUuid, uuid.data(), device);
}

bool primary_context_is_active(uint32_t device) {
  uint32_t flags = 0;
  int32_t is_active = 0;
  return ask(kPrimaryState, device, &flags, &is_active) && is_active != 0;
}

bool is_capturing(uintptr_t stream) {
  int32_t status = 0;
  return stream > kLegacyStream && ask(kCapture, stream, &status) && status != 0;
}

bool has_block_at(uintptr_t address) {
  constexpr int32_t kStartOfRange = 11;
  uintptr_t start = 0;
  return ask(kPointer, &start, kStartOfRange, address) && start == address;
}

uint64_t size_of_block_at(uintptr_t address) {
  constexpr int32_t kSizeOfRange = 12;
  uint64_t size = 0;
  return ask(kPointer, &size, kSizeOfRange, address) ? size : 0;
}

}  // namespace heapledger::cuda::queries
