#include "interposer/transport/invitation.h"

#include <sys/socket.h>

#include <cstring>

#include "collector/wire/codec.h"

namespace heapledger {

Invitation::Invitation(int socket) : socket_(socket) {
  std::array<int, std::tuple_size_v<decltype(files_)>> descriptors{};
  descriptors.fill(-EBADF);
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof descriptors)> control{};
  iovec data = {bytes_.data(), bytes_.size()};
  msghdr message{};
  message.msg_iov = &data;
  message.msg_iovlen = 1;
  message.msg_control = control.data();
  message.msg_controllen = CMSG_LEN(sizeof descriptors);
  const long got = kernel(SYS_recvmsg, socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (const cmsghdr* rights = got > 0 ? CMSG_FIRSTHDR(&message) : nullptr)
    std::memcpy(descriptors.data(), CMSG_DATA(rights), rights->cmsg_len - CMSG_LEN(0));
  for (size_t i = 0; i < files_.size(); ++i) files_[i].emplace(descriptors[i]);
  std::span<const uint8_t> rest(bytes_.data(), std::max(got, 0L));
  is_whole_ = (message.msg_flags & MSG_CTRUNC) == 0 && enclosed(wire::Enclosure::kLeash) &&
              wire::decode(rest, content_);
}

std::string_view Invitation::variable(std::string_view name) const {
  for (std::string_view rest = content_.variables; !rest.empty();) {
    std::string_view text = wire::take_until(rest, '\0');
    if (wire::take_until(text, '=') == name) return text;
  }
  return {};
}

wire::Options Invitation::option(std::string_view name) const {
  wire::Options options;
  for (const wire::OptionSpec& spec : wire::kOptionSpecs) {
    if (spec.variable == name) spec.parse(variable(name), options);
  }
  return options;
}

const File& Invitation::stream() const {
  const File& other = enclosed(wire::Enclosure::kStream);
  return other ? other : socket_;
}

void Invitation::answer(const wire::Acceptance& acceptance) const {
  std::array<uint8_t, 512> bytes;
  if (wire::encoded_bound(acceptance) > bytes.size()) return;
  const uint8_t* end = wire::encode(acceptance, bytes.data());
  kernel(SYS_sendto, enclosed(wire::Enclosure::kLeash).descriptor(), bytes.data(),
         end - bytes.data(), MSG_DONTWAIT | MSG_NOSIGNAL, nullptr, 0);
}

}  // namespace heapledger
