// Who is at the other end of a connection, as the kernel tells it.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>

namespace heapledger::server {

struct Client {
  uint64_t stream = 0;       // 0 until it has sent more than its Hello.
  int socket = -1;           // Open until Sink::on_close returns.
  pid_t pid = 0;             // In the collector's namespace. 0 over TCP.
  std::optional<uid_t> uid;  // Unknown for a client on another host.
  std::string host;          // Its numeric address, if the user is unknown.
  uint64_t tcp_inode = 0;    // Of its own end of a TCP connection within this host.
  bool wants_verdict = false;
  bool left_mid_chunk = false;  // Known only to Sink::on_close.

  // "uid1000" or "10.0.0.7": whom its files and its share of the limits belong to.
  [[nodiscard]] std::string owner() const;
  // Whether it runs as the collector's own user.
  [[nodiscard]] bool is_own_user() const;
  // Root and the collector's user may see and control every process, and others only their own.
  [[nodiscard]] bool may_control(const Client& other) const;
  // "process 12 of user 1000", "a client at 10.0.0.7"
  [[nodiscard]] std::string description() const;
};

Client identify(int socket);

}  // namespace heapledger::server
