#include "interposer/transport/connection.h"

#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>

#include <array>
#include <cstring>
#include <utility>

#include "interposer/process/environment.h"
#include "interposer/process/process.h"
#include "interposer/process/thread_local.h"
#include "interposer/transport/memory_file.h"

namespace heapledger {
namespace {

constexpr int kSocketType = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC;
constexpr rlim_t kUsualDescriptorLimit = 1024;
constexpr int kSendFlags = MSG_DONTWAIT | MSG_NOSIGNAL;

bool is_the_only_thread() {
  const bool is_timer = tls.thread == nullptr && !tls.is_setting_up;
  return !process.has_threads && !is_timer;
}

long connect_to(int socket, const SocketAddress& address) {
  return kernel(SYS_connect, socket, &address.storage, address.length);
}

bool is_same_file(const char* one, const char* other) {
  struct stat first {};
  struct stat second {};
  return kernel(SYS_newfstatat, AT_FDCWD, one, &first, 0) == 0 &&
         kernel(SYS_newfstatat, AT_FDCWD, other, &second, 0) == 0 &&
         first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

}  // namespace

long Connection::connect_to_collector(int socket) const {
  const long result = connect_to(socket, collector_);
  if (result == 0 || result == -EINPROGRESS) return 0;
  if (collector_.family() != AF_UNIX || !environment::is_supervised()) return result;
  return connect_to(socket, abstract_twin(collector_)) == 0 ? 0 : result;
}

// A new socket takes the lowest free number for a moment, which the program may be counting on. So
// one that failed to connect is kept for the next attempt.
long Connection::open() {
  has_own_verdict_ = false;
  if (socket_->checked() < 0) {
    const long error =
        socket_->adopt(File(kernel(SYS_socket, collector_.family(), kSocketType, 0)));
    if (error != 0) return error;
  }
  const long error = connect_to_collector(socket_->number());
  is_connected_ = error == 0;
  return error;
}

long Connection::open_in_child() {
  all_read_us_ = 0;
  has_own_verdict_ = false;
  const File fresh(kernel(SYS_socket, collector_.family(), kSocketType, 0));
  long error = fresh ? connect_to_collector(fresh.descriptor()) : fresh.descriptor();
  std::array<int, 2> ends{};
  if (error == 0) {
    error = socket_->adopt(fresh);
  } else if (can_pass_descriptors() &&
             kernel(SYS_socketpair, AF_UNIX, kSocketType, 0, ends.data()) == 0) {
    const File ours(ends[0]);
    const File theirs(ends[1]);
    if (pass(wire::Passed::kConnection, theirs.descriptor())) error = socket_->adopt(ours);
  }
  is_connected_ = error == 0;
  if (!is_connected_) socket_->close();
  return error;
}

long Connection::adopt(const File& socket) {
  int family = AF_UNSPEC;
  socklen_t bytes = sizeof family;
  kernel(SYS_getsockopt, socket.descriptor(), SOL_SOCKET, SO_DOMAIN, &family, &bytes);
  collector_.storage.ss_family = static_cast<sa_family_t>(family);
  const long error = socket_->adopt(socket);
  is_connected_ = error == 0;
  return error;
}

void Connection::close() {
  is_connected_ = false;
  socket_->close();
}

void Connection::enlarge_buffer() {
  constexpr int kBytes = 4 << 20;
  if (is_connected_ && collector_.family() == AF_UNIX) {
    kernel(SYS_setsockopt, socket_->checked(), SOL_SOCKET, SO_SNDBUF, &kBytes, sizeof kBytes);
  }
}

long Connection::send(std::span<const uint8_t> bytes) {
  const int socket = socket_->checked();
  const long sent = kernel(SYS_sendto, socket, bytes.data(), bytes.size(), kSendFlags, nullptr, 0);
  if (sent >= 0 || sent == -EAGAIN || sent == -ENOBUFS || sent == -ENOMEM) {
    return std::max(sent, 0L);
  }
  while (receive()) {  // The collector may have said why.
  }
  if (is_connected_) break_off();
  return sent;
}

void Connection::break_off() {
  is_connected_ = false;
  const SocketAddress disconnect = {.storage = {}, .length = sizeof(sockaddr)};
  if (collector_.family() == AF_UNIX || connect_to(socket_->checked(), disconnect) != 0)
    socket_->close();
}

void Connection::wait_for(short event, uint64_t longest_us) const {
  pollfd socket = {socket_->number(), event, 0};
  timespec slice = to_timespec(longest_us);
  if (kernel(SYS_ppoll, &socket, 1, &slice, nullptr, 0) < 0) sleep_us(kMillisecond);
}

bool Connection::hand_over(std::span<const uint8_t> bytes) {
  if (!can_pass_descriptors()) return false;
  const File rest = memory_file_for(bytes.size());
  while (!bytes.empty()) {
    const long written = kernel(SYS_write, rest.descriptor(), bytes.data(), bytes.size());
    if (written <= 0) return false;
    bytes = bytes.subspan(written);
  }
  enlarge_buffer();  // For the message that carries it.
  return send_descriptor_within(2, wire::Passed::kRest, rest.descriptor());
}

bool Connection::is_accepted(uint64_t patience_us) {
  // A Unix socket keeps what was sent for a collector that is only busy or stopped.
  const bool may_assume = collector_.family() == AF_UNIX && refusal() == wire::Refusal::kNone;
  if (may_assume) patience_us = verdict_ ? 0 : 20 * kMillisecond;
  for (const uint64_t deadline = clock_us() + patience_us;;) {
    while (receive()) {
    }
    const uint64_t now = clock_us();
    if (!is_connected_ || has_own_verdict_ || now >= deadline)
      return is_connected_ && (has_own_verdict_ || may_assume);
    wait_for(POLLIN, deadline - now);
  }
}

bool Connection::send_all(size_t (*send_more)(), uint64_t patience_us) {
  uint64_t last_progress = clock_us();
  for (size_t left = send_more(); left != 0;) {
    if (clock_us() - last_progress > patience_us) return false;
    wait_for(POLLOUT, 20 * kMillisecond);
    const size_t before = std::exchange(left, send_more());
    if (left == before) continue;
    last_progress = clock_us();
    // A collector that is reading can be left to take the rest after the program has gone.
    enlarge_buffer();
  }
  return true;
}

std::optional<wire::Request> Connection::receive() {
  while (is_connected_) {
    wire::Request request;
    const auto take = [&, socket = socket_->checked()](int flags) {
      return kernel(SYS_recvfrom, socket, &request, sizeof request, MSG_DONTWAIT | flags, nullptr,
                    nullptr);
    };
    long got = take(MSG_PEEK);
    if (got == -ECONNRESET) got = take(MSG_PEEK);  // The error is told once, and may come first.
    if (got == 0) break_off();
    if (got != sizeof request || take(0) != sizeof request) break;
    if (request.action != wire::Action::kVerdict) return request;
    verdict_ = request.refusal;
    has_own_verdict_ = true;
    if (request.refusal != wire::Refusal::kNone) break_off();
  }
  return std::nullopt;
}

bool Connection::can_pass_descriptors() const {
  return is_connected_ && collector_.family() == AF_UNIX;
}

bool Connection::collector_sees_our_files() const {
  ucred peer{};
  socklen_t bytes = sizeof peer;
  kernel(SYS_getsockopt, socket_->number(), SOL_SOCKET, SO_PEERCRED, &peer, &bytes);
  const auto shares = [&](std::string_view entry, const char* ours) {
    Text<32> theirs;
    theirs << "/proc/" << peer.pid << entry;
    return is_same_file(theirs.c_str(), ours);
  };
  // One end of a pair names its maker, whoever has the other.
  return peer.pid != 0 && peer.pid != process_id() && shares("/root", "/") &&
         shares("/ns/mnt", "/proc/self/ns/mnt");
}

bool Connection::is_being_read() {
  constexpr int kMostUnread = 32;
  int unread = 1;
  if (can_pass_descriptors()) kernel(SYS_ioctl, socket_->number(), SIOCOUTQ, &unread);
  if (unread == 0) {
    all_read_us_ = clock_us();
    passed_since_ = 0;
  }
  return clock_us() - all_read_us_ < kSecond / 2 && passed_since_ < kMostUnread;
}

bool Connection::send_descriptor(wire::Passed what, int descriptor) {
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof descriptor)> control{};
  iovec byte = {&what, sizeof what};
  msghdr message{};
  message.msg_iov = &byte;
  message.msg_iovlen = 1;
  message.msg_control = control.data();
  message.msg_controllen = control.size();
  auto* header = reinterpret_cast<cmsghdr*>(control.data());
  header->cmsg_len = CMSG_LEN(sizeof descriptor);
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(header), &descriptor, sizeof descriptor);
  ++passed_since_;
  return kernel(SYS_sendmsg, socket_->checked(), &message, kSendFlags) == 1;
}

// With a lower limit for this one call, the kernel does the counting.
bool Connection::send_descriptor_within(rlim_t divisor, wire::Passed what, int descriptor) {
  const rlimit limit = resource_limit(RLIMIT_NOFILE);
  const rlimit lowered = {std::min(limit.rlim_cur, kUsualDescriptorLimit) / divisor,
                          limit.rlim_max};
  if (kernel(SYS_prlimit64, 0, RLIMIT_NOFILE, &lowered, nullptr) != 0) return false;
  const bool was_sent = send_descriptor(what, descriptor);
  kernel(SYS_prlimit64, 0, RLIMIT_NOFILE, &limit, nullptr);
  return was_sent;
}

bool Connection::pass(wire::Passed what, int descriptor) {
  return is_the_only_thread() ? send_descriptor_within(4, what, descriptor)
                              : is_being_read() && send_descriptor(what, descriptor);
}

}  // namespace heapledger
