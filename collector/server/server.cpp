#include "collector/server/server.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "collector/ledger/chunk_writer.h"
#include "collector/ledger/item_bytes.h"
#include "collector/ledger/stored_records.h"
#include "collector/wire/codec.h"

namespace heapledger::server {
namespace {

constexpr size_t kReadBytes = 256 << 10;
constexpr int kEventsInRound = 64;
constexpr size_t kMaxEarlyBinaries = 16;

struct Message {
  ssize_t size = 0;  // Of the stream's own bytes; negative with errno set.
  bool is_end = false;
  std::optional<wire::Passed> passed;
  os::Descriptor descriptor;  // Missing if this process has none to spare.
};

Message receive_message(int socket, std::span<uint8_t> buffer) {
  iovec data{buffer.data(), buffer.size()};
  alignas(cmsghdr) std::array<uint8_t, CMSG_LEN(sizeof(int))> control{};  // Room for just one.
  msghdr header{};
  header.msg_iov = &data;
  header.msg_iovlen = 1;
  header.msg_control = control.data();
  header.msg_controllen = control.size();
  Message message;
  message.size = recvmsg(socket, &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  message.is_end = message.size == 0 || (message.size < 0 && errno != EAGAIN && errno != EINTR);
  if (message.size <= 0) return message;

  const cmsghdr* rights = CMSG_FIRSTHDR(&header);
  if (rights != nullptr && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS) {
    int fd = -1;
    std::memcpy(&fd, CMSG_DATA(rights), sizeof fd);
    message.descriptor.reset(fd);
  }
  if (message.descriptor || (header.msg_flags & MSG_CTRUNC) != 0) {
    message.passed = static_cast<wire::Passed>(buffer[--message.size]);
  }
  return message;
}

int socket_option(int socket, int name) {
  int value = -1;
  socklen_t size = sizeof value;
  return getsockopt(socket, SOL_SOCKET, name, &value, &size) == 0 ? value : -1;
}

}  // namespace

bool is_token(std::string_view given, std::string_view token) {
  size_t difference = given.size() ^ token.size();
  for (size_t i = 0; i < given.size(); ++i) {
    difference |= static_cast<uint8_t>(given[i] ^ token[i % token.size()]);
  }
  return difference == 0;
}

struct Server::Connection {
  uint64_t id = 0;
  os::Descriptor socket;
  Client client;
  ledger::ChunkReader reader;
  std::vector<os::Descriptor> early_binaries;  // Passed before the stream was known.
  std::optional<std::string> command{};
  bool has_greeted = false;
  size_t buffer_bytes = 0;
};

Server::Server(ServerOptions options, Sink& sink)
    : options_(std::move(options)),
      sink_(sink),
      epoll_(epoll_create1(EPOLL_CLOEXEC)),
      spare_(eventfd(0, EFD_CLOEXEC)),
      buffer_(std::make_unique_for_overwrite<uint8_t[]>(kReadBytes)) {}

Server::~Server() = default;

absl::StatusOr<std::unique_ptr<Server>> Server::create(ServerOptions options, Sink& sink) {
  std::unique_ptr<Server> server(new Server(std::move(options), sink));
  if (!server->epoll_ || !server->spare_) return os::system_error("cannot start the collector");
  return server;
}

absl::Status Server::listen(Listener listener, std::function<void(os::Descriptor)> take) {
  const int fd = listener.fd();
  listeners_.push_back(std::move(listener));
  return watch(fd, [this, fd, take = std::move(take)] { accept_from(fd, take); });
}

absl::Status Server::watch(int fd, std::function<void()> on_readable) {
  watches_[++next_id_] = std::move(on_readable);
  return add_to_epoll(fd, next_id_);
}

void Server::unwatch(int fd) { epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr); }

absl::Status Server::add_to_epoll(int fd, uint64_t id) {
  epoll_event event{.events = EPOLLIN, .data = {.u64 = id}};
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event) == 0) return absl::OkStatus();
  return absl::ResourceExhaustedError(os::system_error("cannot watch a socket").message());
}

bool Server::poll(std::chrono::milliseconds timeout) {
  std::array<epoll_event, kEventsInRound> events{};
  const int count =
      epoll_wait(epoll_.get(), events.data(), events.size(), static_cast<int>(timeout.count()));
  for (int i = 0; i < count; ++i) {
    const uint64_t id = events[i].data.u64;
    if (const auto watch = watches_.find(id); watch != watches_.end()) {
      watch->second();
    } else {
      receive(id);
    }
  }
  return count != 0;
}

void Server::drain(std::chrono::seconds patience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (poll({}) && std::chrono::steady_clock::now() < deadline) {
  }
}

void Server::accept_from(int listener, const std::function<void(os::Descriptor)>& take) {
  for (int i = 0; i < kEventsInRound; ++i) {
    os::Descriptor socket(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC));
    if (socket && take) {
      take(std::move(socket));
      continue;
    }
    if (socket) {
      admit(std::move(socket));
      // At once, so that clients are first heard in the order in which they connected.
      receive(next_id_);
      continue;
    }
    if (errno != EMFILE && errno != ENFILE) return;
    // Left waiting, the client would wake the loop for ever.
    spare_.reset();
    socket.reset(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC));
    const bool was_waiting = static_cast<bool>(socket);
    const Client client = identify(socket.get());
    socket.reset();
    spare_.reset(eventfd(0, EFD_CLOEXEC));
    if (!was_waiting) return;
    sink_.on_close(client, absl::ResourceExhaustedError("the collector has no descriptor left"));
  }
}

void Server::admit(os::Descriptor socket) {
  const uint64_t id = ++next_id_;
  const Client client = identify(socket.get());
  if (strangers_.size() >= options_.max_strangers) {
    close(*strangers_.begin(), absl::UnauthenticatedError("it did not start a stream"));
  }
  const absl::Status status =
      connections_.size() < options_.max_clients
          ? add_to_epoll(socket.get(), id)
          : absl::ResourceExhaustedError("the collector is at its limit of " +
                                         std::to_string(options_.max_clients) + " connections");
  if (!status.ok()) return sink_.on_close(client, status);
  connections_[id] =
      std::make_unique<Connection>(Connection{id, std::move(socket), client, {}, {}});
  strangers_.insert(id);
}

void Server::receive(uint64_t id) {
  const auto found = connections_.find(id);
  if (found == connections_.end()) return;
  Connection& connection = *found->second;
  Message message = receive_message(connection.socket.get(), {buffer_.get(), kReadBytes});
  if (message.is_end) return close(id, absl::OkStatus());
  if (message.size < 0) return;

  const absl::Status status =
      take_bytes(connection, {buffer_.get(), static_cast<size_t>(message.size)});
  if (!status.ok()) return close(id, status);
  if (connection.command) {
    const std::unique_ptr<Connection> asker = detach(id);
    return options_.on_command(asker->client, std::move(asker->socket), *std::move(asker->command));
  }
  bound_buffers(connection);
  if (!message.descriptor || !connections_.contains(id)) return;
  if (message.passed == wire::Passed::kBinary) {
    take_binary(connection, std::move(message.descriptor));
  } else if (message.passed == wire::Passed::kConnection &&
             socket_option(message.descriptor.get(), SO_DOMAIN) == AF_UNIX &&
             socket_option(message.descriptor.get(), SO_TYPE) == SOCK_STREAM) {
    admit(std::move(message.descriptor));
  }
}

absl::Status Server::take_bytes(Connection& connection, ledger::Bytes bytes) {
  connection.reader.feed(bytes);
  while (true) {
    const absl::StatusOr<std::optional<ledger::Chunk>> next = connection.reader.next();
    if (!next.ok()) return next.status();
    const std::optional<ledger::Chunk>& chunk = *next;
    if (!chunk) return absl::OkStatus();
    absl::Status status =
        connection.has_greeted ? take_chunk(connection, *chunk) : take_hello(connection, *chunk);
    if (!status.ok() || connection.command) return status;
  }
}

void Server::bound_buffers(Connection& connection) {
  connection.reader.feed({});
  const size_t bytes = connection.reader.footprint();
  buffer_bytes_ += bytes - std::exchange(connection.buffer_bytes, bytes);  // Modulo 2^64.
  while (buffer_bytes_ > options_.max_buffer_bytes) {
    const auto largest = std::ranges::max_element(
        connections_, {}, [](const auto& item) { return item.second->buffer_bytes; });
    close(largest->first,
          absl::ResourceExhaustedError("too many chunks are unfinished, and its is the largest"));
  }
}

absl::Status Server::take_hello(Connection& connection, const ledger::Chunk& chunk) {
  ledger::Bytes rest = chunk.payload;
  ledger::Record record;
  wire::Hello hello;
  if (!ledger::take_record(rest, record) || record.type != wire::Hello::kType ||
      !wire::decode(record.body, hello)) {
    return absl::UnauthenticatedError("it did not start with Hello");
  }
  if (!options_.token.empty() && !is_token(hello.token, options_.token)) {
    return absl::UnauthenticatedError("its token is wrong");
  }
  connection.has_greeted = true;
  if (rest.empty()) return absl::OkStatus();
  if (ledger::Bytes next = rest; options_.on_command && ledger::take_record(next, record) &&
                                 record.type == ledger::kCommandType) {
    connection.command = ledger::as_text(record.body);
    return absl::OkStatus();
  }
  // The token must not reach a file.
  const std::vector<uint8_t> stored = ledger::make_chunk(chunk.stream, rest, wire::Codec::kNone);
  return take_chunk(connection, {chunk.stream, rest, stored, chunk.was_compressed});
}

absl::Status Server::take_chunk(Connection& connection, const ledger::Chunk& chunk) {
  if (connection.client.stream == 0) {
    if (absl::Status status = claim_stream(connection, chunk.stream); !status.ok()) return status;
  } else if (chunk.stream != connection.client.stream) {
    return absl::InvalidArgumentError("it changed its stream");
  }
  absl::Status status = sink_.on_chunk(connection.client, chunk);
  for (os::Descriptor& file : std::exchange(connection.early_binaries, {})) {
    if (status.ok()) sink_.on_binary(connection.client, std::move(file));
  }
  return status;
}

absl::Status Server::claim_stream(Connection& connection, uint64_t stream) {
  if (stream == ledger::kLedgerStream) return absl::InvalidArgumentError("its stream is 0");
  if (const auto owner = connection_of_stream_.find(stream); owner != connection_of_stream_.end()) {
    const Client& earlier = connections_.at(owner->second)->client;
    if (owner->second > connection.id || earlier.pid != connection.client.pid ||
        (earlier.pid == 0 && earlier.owner() != connection.client.owner())) {
      return absl::AlreadyExistsError("another connection has its stream");
    }
    close(owner->second, absl::OkStatus());
  }
  connection_of_stream_[stream] = connection.id;
  connection.client.stream = stream;
  strangers_.erase(connection.id);
  return absl::OkStatus();
}

void Server::take_binary(Connection& connection, os::Descriptor file) {
  if (connection.client.stream != 0) {
    sink_.on_binary(connection.client, std::move(file));
  } else if (connection.has_greeted && connection.early_binaries.size() < kMaxEarlyBinaries) {
    connection.early_binaries.push_back(std::move(file));
  }
}

std::unique_ptr<Server::Connection> Server::detach(uint64_t id) {
  std::unique_ptr<Connection> connection = std::move(connections_.extract(id).mapped());
  // Closing is not enough: a client may hold a copy of a socket that it passed.
  epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, connection->socket.get(), nullptr);
  strangers_.erase(id);
  buffer_bytes_ -= connection->buffer_bytes;
  connection_of_stream_.erase(connection->client.stream);
  return connection;
}

void Server::close(uint64_t id, const absl::Status& why) {
  sink_.on_close(detach(id)->client, why);
}

}  // namespace heapledger::server
