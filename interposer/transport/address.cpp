#include "interposer/transport/address.h"

#include <arpa/inet.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "collector/wire/option_values.h"
#include "interposer/platform/file.h"

namespace heapledger {
namespace {

template <class Specific>
SocketAddress wrap(const Specific& specific, size_t length = sizeof(Specific)) {
  SocketAddress address;
  std::memcpy(&address.storage, &specific, sizeof specific);
  address.length = static_cast<socklen_t>(length);
  return address;
}

std::optional<SocketAddress> unix_address(std::string_view path, size_t leading_zeros = 0) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  if (path.size() >= sizeof address.sun_path) return std::nullopt;
  std::ranges::copy(path, address.sun_path + leading_zeros);
  return wrap(address, offsetof(sockaddr_un, sun_path) + path.size() + 1);
}

std::optional<SocketAddress> numeric_address(std::string_view host, uint16_t port) {
  Text<64> text;
  text << host;
  sockaddr_in version4 = {AF_INET, htons(port), {}, {}};
  if (inet_pton(AF_INET, text.c_str(), &version4.sin_addr) == 1) return wrap(version4);
  sockaddr_in6 version6 = {AF_INET6, htons(port), 0, {}, 0};
  if (inet_pton(AF_INET6, text.c_str(), &version6.sin6_addr) == 1) return wrap(version6);
  return std::nullopt;
}

std::string_view take_word(std::string_view& line) {
  line.remove_prefix(std::min(line.find_first_not_of(" \t"), line.size()));
  const std::string_view word(line.data(), std::min(line.find_first_of(" \t"), line.size()));
  line.remove_prefix(word.size());
  return word;
}

std::optional<SocketAddress> listed_address(std::string_view host, uint16_t port) {
  if (host == "localhost") return numeric_address("127.0.0.1", port);
  std::optional<SocketAddress> found;
  std::array<char, 512> scratch;
  const bool was_read = File("/etc/hosts").for_each_line(scratch, [&](std::string_view line) {
    line = wire::take_until(line, '#');
    const std::string_view number = take_word(line);
    while (!found && !line.empty()) {
      if (take_word(line) == host) found = numeric_address(number, port);
    }
  });
  return was_read ? found : std::nullopt;
}

}  // namespace

std::optional<SocketAddress> parse_address(std::string_view text) {
  const std::string_view scheme = wire::take_until(text, ':');
  if (wire::is_word(scheme, "unix") && !text.empty()) {
    // Absolute if that fits, since the program may change its folder.
    const auto absolute = unix_address(absolute_path(text).view());
    return absolute ? absolute : unix_address(text);
  }
  if (!wire::is_word(scheme, "tcp")) return std::nullopt;
  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos || colon == 0) return std::nullopt;
  std::string_view host(text.data(), colon);
  text.remove_prefix(colon + 1);
  if (host.ends_with(']') && consume_prefix(host, "[")) host.remove_suffix(1);
  uint64_t port = 0;
  if (!wire::parse_number(text, 10, port) || port == 0 || port > UINT16_MAX) return std::nullopt;
  const auto numeric = numeric_address(host, static_cast<uint16_t>(port));
  return numeric ? numeric : listed_address(host, static_cast<uint16_t>(port));
}

SocketAddress abstract_twin(const SocketAddress& address) {
  const char* path = reinterpret_cast<const sockaddr_un&>(address.storage).sun_path;
  return unix_address(path, 1).value_or(address);
}

}  // namespace heapledger
