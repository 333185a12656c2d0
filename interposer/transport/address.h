// The collector's address, without getaddrinfo, which allocates and loads libraries.
#pragma once

#include <sys/socket.h>

#include <optional>
#include <string_view>

namespace heapledger {

struct SocketAddress {
  sockaddr_storage storage{};
  socklen_t length = 0;

  [[nodiscard]] int family() const { return storage.ss_family; }
};

// unix:PATH, or tcp:HOST:PORT where HOST is numeric or listed in /etc/hosts.
std::optional<SocketAddress> parse_address(std::string_view text);

// The abstract socket that is named like a Unix socket's path.
SocketAddress abstract_twin(const SocketAddress& address);

}  // namespace heapledger
