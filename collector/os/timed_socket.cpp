#include "collector/os/timed_socket.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstring>
#include <vector>

namespace heapledger::os {

bool wait_for_events(int fd, short events, Deadline deadline) {
  while (true) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    pollfd watched{fd, events, 0};
    const int count =
        poll(&watched, 1, static_cast<int>(std::clamp<int64_t>(left.count(), 0, INT_MAX)));
    if (count == 0) errno = ETIMEDOUT;
    if (count >= 0 || errno != EINTR) return count > 0;
  }
}

bool send_all(int socket, std::string_view bytes, Deadline deadline) {
  while (!bytes.empty()) {
    if (!wait_for_events(socket, POLLOUT, deadline)) return false;
    const ssize_t sent = send(socket, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN) return false;
    if (sent > 0) bytes.remove_prefix(sent);
  }
  return true;
}

bool send_with_descriptors(int socket, std::string_view bytes, std::span<const int> descriptors) {
  std::vector<uint8_t> control(CMSG_SPACE(descriptors.size_bytes()));
  iovec data = {const_cast<char*>(bytes.data()), bytes.size()};
  msghdr message{};
  message.msg_iov = &data;
  message.msg_iovlen = 1;
  message.msg_control = control.data();
  message.msg_controllen = control.size();
  auto* header = reinterpret_cast<cmsghdr*>(control.data());
  header->cmsg_len = CMSG_LEN(descriptors.size_bytes());
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(header), descriptors.data(), descriptors.size_bytes());
  return sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) == std::ssize(bytes);
}

bool receive_until(int socket, std::string_view terminator, size_t limit, Deadline deadline,
                   std::string& bytes) {
  std::array<char, 16 << 10> buffer;
  while (terminator.empty() || bytes.find(terminator) == std::string::npos) {
    if (!wait_for_events(socket, POLLIN, deadline)) return false;
    const ssize_t count = recv(socket, buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (count < 0 && errno != EAGAIN) return false;
    if (count < 0) continue;
    bytes.append(buffer.data(), count);
    errno = count == 0 ? ECONNRESET : EMSGSIZE;
    if (count == 0) return terminator.empty();
    if (bytes.size() > limit) return false;
  }
  return true;
}

}  // namespace heapledger::os
