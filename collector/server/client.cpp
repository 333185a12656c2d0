#include "collector/server/client.h"

#include <absl/strings/str_cat.h>
#include <arpa/inet.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "collector/os/descriptor.h"

namespace heapledger::server {
namespace {

// An IPv4 or IPv6 end of a connection.
struct Endpoint {
  uint8_t family = AF_UNSPEC;
  uint16_t port = 0;  // In network order.
  std::array<uint32_t, 4> address{};
};

Endpoint endpoint_of(int socket, int (*get_name)(int, sockaddr*, socklen_t*)) {
  union {
    sockaddr any;
    sockaddr_in version4;
    sockaddr_in6 version6{};
  } name;
  socklen_t size = sizeof name;
  if (get_name(socket, &name.any, &size) != 0) return {};
  if (name.any.sa_family == AF_INET) {
    return {AF_INET, name.version4.sin_port, {name.version4.sin_addr.s_addr}};
  }
  if (name.any.sa_family != AF_INET6) return {};
  Endpoint end{AF_INET6, name.version6.sin6_port, {}};
  std::memcpy(end.address.data(), &name.version6.sin6_addr, sizeof end.address);
  return IN6_IS_ADDR_V4MAPPED(&name.version6.sin6_addr)
             ? Endpoint{AF_INET, end.port, {end.address[3]}}
             : end;
}

// The socket at `theirs`, if it is on this host and someone still holds it.
std::optional<inet_diag_msg> find_other_end(const Endpoint& ours, const Endpoint& theirs) {
  struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } question{{sizeof question, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0},
             {theirs.family,
              IPPROTO_TCP,
              0,
              0,
              ~0U,
              {theirs.port, ours.port, {}, {}, 0, {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}}};
  std::memcpy(question.body.id.idiag_src, theirs.address.data(), sizeof theirs.address);
  std::memcpy(question.body.id.idiag_dst, ours.address.data(), sizeof ours.address);
  struct {
    nlmsghdr header;
    inet_diag_msg body;
  } answer{};
  const os::Descriptor kernel(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  // Where there is no such connection the kernel answers with a listener on the same port, whose
  // other port is 0.
  if (!kernel || send(kernel.get(), &question, sizeof question, 0) < 0 ||
      recv(kernel.get(), &answer, sizeof answer, MSG_DONTWAIT) != sizeof answer ||
      answer.header.nlmsg_type != SOCK_DIAG_BY_FAMILY || answer.body.id.idiag_dport != ours.port ||
      answer.body.idiag_inode == 0) {
    return std::nullopt;
  }
  return answer.body;
}

}  // namespace

std::string Client::owner() const { return uid ? absl::StrCat("uid", *uid) : host; }

bool Client::is_own_user() const { return uid == geteuid(); }

bool Client::may_control(const Client& other) const {
  return uid == 0U || is_own_user() || owner() == other.owner();
}

std::string Client::description() const {
  if (!uid) return "a client at " + host;
  return absl::StrCat(pid == 0 ? "a client" : absl::StrCat("process ", pid), " of user ", *uid);
}

Client identify(int socket) {
  Client client;
  client.socket = socket;
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
      peer.uid != static_cast<uid_t>(-1)) {
    client.pid = peer.pid;
    client.uid = peer.uid;
    return client;
  }
  const Endpoint theirs = endpoint_of(socket, getpeername);
  if (const auto local = find_other_end(endpoint_of(socket, getsockname), theirs)) {
    client.uid = local->idiag_uid;
    client.tcp_inode = local->idiag_inode;
    return client;
  }
  std::array<char, INET6_ADDRSTRLEN> text{};
  const char* host = inet_ntop(theirs.family, theirs.address.data(), text.data(), text.size());
  client.host = host == nullptr ? "unknown" : host;
  return client;
}

}  // namespace heapledger::server
