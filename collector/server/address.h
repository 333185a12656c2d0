// Collector addresses, and the sockets that listen on them.
#pragma once

#include <absl/status/statusor.h>
#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>

#include "collector/os/descriptor.h"
#include "collector/os/timed_socket.h"

namespace heapledger::server {

struct Address {
  enum class Kind : uint8_t { kUnix, kTcp };
  Kind kind = Kind::kUnix;
  std::string path;
  std::string host;
  uint16_t port = 0;
};

// unix:PATH or tcp:HOST:PORT. An IPv6 host is in brackets, and an empty one is 127.0.0.1.
absl::StatusOr<Address> parse_address(std::string_view text);

// HEAPLEDGER_COLLECTOR, else heapledger.sock in $XDG_RUNTIME_DIR, else in a private folder in /tmp.
absl::StatusOr<Address> default_address();

// The form that parse_address takes.
std::string address_text(const Address& address);

absl::StatusOr<os::Descriptor> connect_to(const Address& address, os::Deadline deadline);

// Whether `path` fits a socket address, also as an abstract name.
bool fits_socket_address(std::string_view path);

// A socket that does not block. It removes its file when it goes.
class Listener {
 public:
  // A Unix socket gets `mode`, and takes over a file that a dead collector left behind. A TCP
  // socket that other hosts could reach is refused unless a token guards it.
  static absl::StatusOr<Listener> open(const Address& address, mode_t mode, bool has_token);
  static absl::StatusOr<Listener> open_abstract(const std::string& name);

  Listener(Listener&&) noexcept = default;
  ~Listener();

  // Lets the members of a group connect to a Unix socket.
  absl::Status share_with(gid_t group);

  [[nodiscard]] bool is_unix() const { return address_.starts_with("unix:"); }
  // False if the file was deleted or replaced, so that nobody can connect.
  [[nodiscard]] bool has_its_file() const;
  // Makes a new socket with the same descriptor.
  absl::Status make_file_again();

  [[nodiscard]] int fd() const { return socket_.get(); }
  // In the form that parse_address takes, with the real port where 0 was asked for.
  [[nodiscard]] const std::string& address() const { return address_; }

 private:
  Listener() = default;
  static absl::StatusOr<Listener> open_unix(const std::string& path, mode_t mode);
  static absl::StatusOr<Listener> open_tcp(const Address& address, bool has_token);
  [[nodiscard]] absl::Status error() const;

  os::Descriptor socket_;
  std::string address_;
  std::string file_;
  ino_t inode_ = 0;
  mode_t mode_ = 0;
  std::optional<gid_t> group_;
};

}  // namespace heapledger::server
