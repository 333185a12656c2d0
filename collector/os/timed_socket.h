// Blocking talk over a socket that ends at a deadline, however slowly the other side trickles.
#pragma once

#include <chrono>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>

namespace heapledger::os {

using Clock = std::chrono::steady_clock;
using Deadline = Clock::time_point;

// These return false with errno set, to ETIMEDOUT at the deadline.
bool wait_for_events(int fd, short events, Deadline deadline);
bool send_all(int socket, std::string_view bytes, Deadline deadline);

// In one message, without waiting.
bool send_with_descriptors(int socket, std::string_view bytes, std::span<const int> descriptors);

// Appends to `bytes` until they hold `terminator`, or if that is empty, until the other side has
// finished. More than `limit` bytes give EMSGSIZE.
bool receive_until(int socket, std::string_view terminator, size_t limit, Deadline deadline,
                   std::string& bytes);

}  // namespace heapledger::os
