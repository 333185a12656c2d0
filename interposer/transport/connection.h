// A socket to a collector. Only send_all and is_accepted wait. Callers hold the stream lock.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "collector/wire/format.h"
#include "collector/wire/request.h"
#include "interposer/transport/address.h"
#include "interposer/transport/hidden_descriptor.h"

namespace heapledger {

class Connection {
 public:
  explicit constexpr Connection(HiddenDescriptor& socket) : socket_(&socket) {}

  void configure(const SocketAddress& address) { collector_ = address; }

  // One attempt. Returns 0, after which the stream must start from its beginning, or an error.
  long open();

  // In a forked child. Where the address is out of reach (after chroot, or in new namespaces), it
  // passes one end of a new connection over the inherited one.
  long open_in_child();

  // For one that somebody else has connected, and that cannot be made again.
  long adopt(const File& socket);
  void close();

  [[nodiscard]] bool is_open() const { return is_connected_; }

  // As far as the system allows.
  void enlarge_buffer();

  // Returns how many bytes were taken, or an error, after which it is closed.
  long send(std::span<const uint8_t> bytes);

  // Calls `send_more`, which returns how many bytes are left, until none is. False if the collector
  // has taken nothing for that long.
  bool send_all(size_t (*send_more)(), uint64_t patience_us);

  // Sends bytes for which the socket has no room, as a file that the collector reads when it can.
  bool hand_over(std::span<const uint8_t> bytes);

  // The next request, once all of it has arrived.
  std::optional<wire::Request> receive();

  // What the collector last said of this process or an ancestor, on any connection.
  [[nodiscard]] wire::Refusal refusal() const { return verdict_.value_or(wire::Refusal::kNone); }

  // After the last bytes of a stream that has asked for a verdict: whether they will be read.
  // Requests that are waiting are dropped.
  bool is_accepted(uint64_t patience_us);

  [[nodiscard]] bool can_pass_descriptors() const;

  // False also if that cannot be told, as when it is in another PID namespace or another user's.
  [[nodiscard]] bool collector_sees_our_files() const;

  // Whether the collector has lately read all that was sent, and few descriptors have been passed
  // since. Call now and then, before sending more.
  bool is_being_read();

  // Descriptors that a user's processes have sent and nobody has received count against the limit
  // of each of them, so this fails unless the collector is reading or few are under way.
  bool pass(wire::Passed what, int descriptor);

 private:
  [[nodiscard]] long connect_to_collector(int socket) const;

  [[nodiscard]] bool send_descriptor(wire::Passed what, int descriptor);
  // Fails if the user's processes have that share of their limit under way.
  bool send_descriptor_within(rlim_t divisor, wire::Passed what, int descriptor);
  void wait_for(short event, uint64_t longest_us) const;
  void break_off();

  HiddenDescriptor* socket_;
  SocketAddress collector_;
  bool is_connected_ = false;
  std::optional<wire::Refusal> verdict_;
  bool has_own_verdict_ = false;  // On this connection.
  uint64_t all_read_us_ = 0;
  int passed_since_ = 0;
};

}  // namespace heapledger
