#include "collector/server/address.h"

#include <absl/strings/str_cat.h>
#include <arpa/inet.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <memory>

#include "collector/wire/options.h"

namespace heapledger::server {
namespace {

// The kernel lowers this to net.core.somaxconn.
constexpr int kBacklog = 1 << 16;

os::Descriptor make_socket(int family) {
  return os::Descriptor(socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

struct UnixName {
  UnixName(const std::string& path, bool is_abstract)
      : size(static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + path.size() + 1)) {
    path.copy(name.sun_path + (is_abstract ? 1 : 0), path.size());
  }
  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&name); }

  sockaddr_un name{AF_UNIX, {}};
  socklen_t size;
};

// A bound socket keeps its file's number in use, even after that is deleted.
ino_t inode_at(const std::string& path) {
  struct stat file {};
  return lstat(path.c_str(), &file) == 0 ? file.st_ino : 0;
}

bool is_abandoned_socket(const std::string& path) {
  struct stat file {};
  if (lstat(path.c_str(), &file) != 0 || !S_ISSOCK(file.st_mode)) return false;
  const UnixName name(path, /*is_abstract=*/false);
  return connect(make_socket(AF_UNIX).get(), name.get(), name.size) != 0 && errno == ECONNREFUSED;
}

bool is_loopback(const sockaddr* address) {
  if (address->sa_family == AF_INET6) {
    return IN6_IS_ADDR_LOOPBACK(&reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr);
  }
  const in_addr host = reinterpret_cast<const sockaddr_in*>(address)->sin_addr;
  return ntohl(host.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

std::string tcp_text(const std::string& host, uint16_t port) {
  const bool is_ipv6 = host.find(':') != std::string::npos;
  return absl::StrCat("tcp:", is_ipv6 ? "[" + host + "]" : host, ":", port);
}

struct TcpName {
  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&name); }

  sockaddr_storage name{};
  socklen_t size = 0;
};

absl::StatusOr<TcpName> resolve(const Address& address, const char* failure_words) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* list = nullptr;
  if (const int failure =
          getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &list)) {
    return absl::NotFoundError(
        absl::StrCat(failure_words, address_text(address), ": ", gai_strerror(failure)));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(list, freeaddrinfo);
  // IPv4 goes first: a preloaded program takes "localhost" to mean 127.0.0.1.
  const addrinfo* chosen = list;
  for (const addrinfo* entry = list; entry != nullptr; entry = entry->ai_next) {
    if (entry->ai_family == AF_INET && chosen->ai_family != AF_INET) chosen = entry;
  }
  TcpName name{.size = chosen->ai_addrlen};
  std::memcpy(&name.name, chosen->ai_addr, name.size);
  return name;
}

// The socket, or none with errno set.
os::Descriptor connect_by(const sockaddr* name, socklen_t size, os::Deadline deadline) {
  os::Descriptor socket = make_socket(name->sa_family);
  if (!socket || connect(socket.get(), name, size) == 0) return socket;
  if (errno != EINPROGRESS || !os::wait_for_events(socket.get(), POLLOUT, deadline)) return {};
  int error = 0;
  socklen_t error_size = sizeof error;
  getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &error_size);
  errno = error;
  return error == 0 ? std::move(socket) : os::Descriptor();
}

absl::StatusOr<std::string> per_user_folder() {
  const char* runtime = std::getenv("XDG_RUNTIME_DIR");
  if (runtime != nullptr && *runtime != '\0') return runtime;
  const std::string path = absl::StrCat("/tmp/heapledger-", geteuid());
  struct stat folder {};
  if ((mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) || lstat(path.c_str(), &folder) != 0) {
    return os::system_error("cannot create " + path);
  }
  if (!S_ISDIR(folder.st_mode) || folder.st_uid != geteuid() || (folder.st_mode & 077) != 0) {
    return absl::PermissionDeniedError(path + " is not a private folder of yours; give an address");
  }
  return path;
}

}  // namespace

bool fits_socket_address(std::string_view path) {
  return path.size() < sizeof(sockaddr_un::sun_path);
}

absl::StatusOr<Address> parse_address(std::string_view text) {
  const auto refuse = [&](const char* why) {
    return absl::InvalidArgumentError("bad address '" + std::string(text) + "': " + why);
  };
  std::string_view rest = text;
  const std::string_view scheme = wire::take_until(rest, ':');
  Address address;
  if (wire::is_word(scheme, "unix") && !rest.empty()) {
    if (!fits_socket_address(rest)) return refuse("a socket's path has at most 107 bytes");
    address.path = rest;
    return address;
  }
  const size_t colon = rest.rfind(':');
  if (!wire::is_word(scheme, "tcp") || colon == std::string_view::npos) {
    return refuse("expected unix:PATH or tcp:HOST:PORT");
  }
  uint64_t port = 0;
  if (!wire::parse_number(rest.substr(colon + 1), 10, port) || port > UINT16_MAX) {
    return refuse("the port must be a number up to 65535");
  }
  std::string_view host = rest.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  address.kind = Address::Kind::kTcp;
  address.host = host.empty() ? "127.0.0.1" : host;
  address.port = static_cast<uint16_t>(port);
  return address;
}

absl::StatusOr<Address> default_address() {
  const char* given = std::getenv(wire::kCollectorVariable.data());
  if (given != nullptr && !wire::bare(given).empty()) return parse_address(wire::bare(given));
  const absl::StatusOr<std::string> folder = per_user_folder();
  if (!folder.ok()) return folder.status();
  return parse_address("unix:" + *folder + "/heapledger.sock");
}

std::string address_text(const Address& address) {
  return address.kind == Address::Kind::kUnix ? "unix:" + address.path
                                              : tcp_text(address.host, address.port);
}

absl::StatusOr<os::Descriptor> connect_to(const Address& address, os::Deadline deadline) {
  constexpr const char* kFailure = "cannot reach a collector at ";
  os::Descriptor socket;
  if (address.kind == Address::Kind::kUnix) {
    const UnixName name(address.path, /*is_abstract=*/false);
    socket = connect_by(name.get(), name.size, deadline);
  } else {
    const absl::StatusOr<TcpName> name = resolve(address, kFailure);
    if (!name.ok()) return name.status();
    socket = connect_by(name->get(), name->size, deadline);
  }
  if (!socket) return os::system_error(kFailure + address_text(address));
  return socket;
}

absl::StatusOr<Listener> Listener::open(const Address& address, mode_t mode, bool has_token) {
  return address.kind == Address::Kind::kUnix ? open_unix(address.path, mode)
                                              : open_tcp(address, has_token);
}

absl::StatusOr<Listener> Listener::open_abstract(const std::string& name) {
  Listener listener;
  listener.address_ = "unix:@" + name;
  if (!fits_socket_address(name)) return os::system_error(listener.address_, ENAMETOOLONG);
  listener.socket_ = make_socket(AF_UNIX);
  const UnixName abstract(name, /*is_abstract=*/true);
  if (!listener.socket_ || bind(listener.fd(), abstract.get(), abstract.size) != 0 ||
      listen(listener.fd(), kBacklog) != 0) {
    return listener.error();
  }
  return listener;
}

absl::StatusOr<Listener> Listener::open_unix(const std::string& path, mode_t mode) {
  Listener listener;
  listener.address_ = "unix:" + path;
  if (!fits_socket_address(path)) return os::system_error(listener.address_, ENAMETOOLONG);
  if (is_abandoned_socket(path)) unlink(path.c_str());
  listener.socket_ = make_socket(AF_UNIX);
  const UnixName name(path, /*is_abstract=*/false);
  if (!listener.socket_ || bind(listener.fd(), name.get(), name.size) != 0) return listener.error();
  listener.file_ = path;
  listener.inode_ = inode_at(path);
  listener.mode_ = mode;
  // Nobody can connect before listen(), so the mode that bind() gave does no harm.
  if (chmod(path.c_str(), mode) != 0 || listen(listener.fd(), kBacklog) != 0) {
    return listener.error();
  }
  return listener;
}

absl::StatusOr<Listener> Listener::open_tcp(const Address& address, bool has_token) {
  Listener listener;
  listener.address_ = tcp_text(address.host, address.port);
  const absl::StatusOr<TcpName> name = resolve(address, "cannot listen on ");
  if (!name.ok()) return name.status();
  if (!has_token && !is_loopback(name->get())) {
    return absl::FailedPreconditionError(
        "other hosts can reach " + listener.address_ +
        ", so it needs a token: set HEAPLEDGER_TOKEN or give --token-file");
  }

  listener.socket_ = make_socket(name->get()->sa_family);
  if (!listener.socket_) return listener.error();
  const int on = 1;
  setsockopt(listener.fd(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  // Accepted sockets inherit this, so that a host that vanishes is noticed.
  setsockopt(listener.fd(), SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
  const int quiet_seconds = 15;
  for (const int option : {TCP_KEEPIDLE, TCP_KEEPINTVL}) {
    setsockopt(listener.fd(), IPPROTO_TCP, option, &quiet_seconds, sizeof quiet_seconds);
  }
  sockaddr_in6 bound{};  // An IPv4 address has its port in the same place.
  socklen_t size = sizeof bound;
  if (bind(listener.fd(), name->get(), name->size) != 0 || listen(listener.fd(), kBacklog) != 0 ||
      getsockname(listener.fd(), reinterpret_cast<sockaddr*>(&bound), &size) != 0) {
    return listener.error();
  }
  listener.address_ = tcp_text(address.host, ntohs(bound.sin6_port));
  return listener;
}

absl::Status Listener::share_with(gid_t group) {
  group_ = group;
  if (file_.empty() || (lchown(file_.c_str(), -1, group) == 0 && chmod(file_.c_str(), 0660) == 0)) {
    return absl::OkStatus();
  }
  return os::system_error(absl::StrCat("cannot give ", file_, " to group ", group));
}

bool Listener::has_its_file() const { return file_.empty() || inode_at(file_) == inode_; }

absl::Status Listener::make_file_again() {
  absl::StatusOr<Listener> fresh = open_unix(file_, mode_);
  absl::Status status = fresh.ok() && group_ ? fresh->share_with(*group_) : fresh.status();
  if (!status.ok()) return status;
  if (dup3(fresh->fd(), fd(), O_CLOEXEC) < 0) return error();
  inode_ = fresh->inode_;
  fresh->file_.clear();
  return status;
}

Listener::~Listener() {
  if (socket_ && !file_.empty() && has_its_file()) unlink(file_.c_str());
}

absl::Status Listener::error() const { return os::system_error("cannot listen on " + address_); }

}  // namespace heapledger::server
