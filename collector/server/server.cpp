#include "collector/server/server.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "collector/ledger/chunk_writer.h"
#include "collector/ledger/item_bytes.h"
#include "collector/ledger/stored_records.h"
#include "collector/wire/codec.h"
#include "collector/wire/option_values.h"
#include "collector/wire/request.h"

namespace heapledger::server {

// Bytes of a stream that came as a file.
struct Rest {
  os::Descriptor file;
  off_t offset = 0;
  off_t end = 0;  // As it was passed, since the client may go on writing.
};

namespace {

constexpr size_t kReadBytes = 256 << 10;
constexpr int kEventsInRound = 64;
constexpr size_t kMaxEarlyFiles = 16;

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

// Only a file in memory will do, as reading another may block. Only those can have seals.
std::optional<Rest> rest_in(os::Descriptor file) {
  constexpr int kGetSeals = 1034;  // F_GET_SEALS, which older headers lack.
  struct stat status {};
  if (fcntl(file.get(), kGetSeals) < 0 || fstat(file.get(), &status) != 0) return std::nullopt;
  return Rest{std::move(file), 0, status.st_size};
}

Message read_piece(Rest& rest, std::span<uint8_t> buffer) {
  Message message;
  message.size = pread(rest.file.get(), buffer.data(),
                       std::min<size_t>(buffer.size(), rest.end - rest.offset), rest.offset);
  message.is_end = message.size <= 0;
  rest.offset += message.size;
  return message;
}

bool has_hung_up(int socket) {
  pollfd events = {socket, POLLRDHUP, 0};
  return ::poll(&events, 1, 0) > 0;
}

int socket_option(int socket, int name) {
  int value = -1;
  socklen_t size = sizeof value;
  return getsockopt(socket, SOL_SOCKET, name, &value, &size) == 0 ? value : -1;
}

}  // namespace

bool is_token(std::string_view given, std::string_view token) {
  given = wire::bare(given);
  size_t difference = given.size() ^ token.size();
  for (size_t i = 0; i < given.size(); ++i) {
    difference |= static_cast<uint8_t>(given[i] ^ token[i % token.size()]);
  }
  return difference == 0;
}

void send_verdict(const Client& client, const absl::Status& verdict) {
  wire::Request message = {.action = wire::Action::kVerdict};
  if (!verdict.ok()) {
    message.refusal = absl::IsUnauthenticated(verdict)     ? wire::Refusal::kToken
                      : absl::IsResourceExhausted(verdict) ? wire::Refusal::kLimit
                                                           : wire::Refusal::kOther;
  }
  if (client.wants_verdict)
    send(client.socket, &message, sizeof message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

struct Server::Connection {
  uint64_t id = 0;
  os::Descriptor socket;
  Client client;
  ledger::ChunkReader reader;
  // Passed before the stream was known.
  std::vector<std::pair<wire::Passed, os::Descriptor>> early_files;
  std::optional<Rest> rest{};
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

absl::Status Server::restore_sockets() {
  absl::Status status;
  for (Listener& listener : listeners_) {
    if (listener.has_its_file()) continue;
    accept_from(listener.fd(), {});
    status.Update(listener.make_file_again());
    // The descriptor has its old number, and epoll has forgotten the socket that had it.
    if (listener.has_its_file())
      status.Update(watch(listener.fd(), [this, fd = listener.fd()] { accept_from(fd, {}); }));
  }
  return status;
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
  const std::set<uint64_t> waiting = with_rest_;
  for (const uint64_t id : waiting) receive(id);
  if (!waiting.empty()) timeout = {};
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
  return count != 0 || !waiting.empty();
}

void Server::drain(std::chrono::seconds patience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (poll({}) && std::chrono::steady_clock::now() < deadline) {
  }
  for (const Listener& listener : listeners_) {
    // A full backlog's worth.
    for (int round = 0; round < SOMAXCONN / kEventsInRound && listener.is_unix(); ++round)
      accept_from(listener.fd(), {});
  }
  std::vector<uint64_t> gone;
  for (const auto& [id, connection] : connections_) {
    if (has_hung_up(connection->socket.get())) gone.push_back(id);
  }
  for (const uint64_t id : gone) {
    while (connections_.contains(id)) receive(id);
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
  const std::span buffer(buffer_.get(), kReadBytes);
  std::optional<Rest>& rest = connection.rest;
  Message message =
      rest ? read_piece(*rest, buffer) : receive_message(connection.socket.get(), buffer);
  if (rest && rest->offset == rest->end) {
    rest.reset();
    with_rest_.erase(id);
  }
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
  if (message.passed && connections_.contains(id))
    take_descriptor(connection, *message.passed, std::move(message.descriptor));
}

void Server::take_descriptor(Connection& connection, wire::Passed what, os::Descriptor file) {
  if (what == wire::Passed::kRest) {
    connection.rest = rest_in(std::move(file));
    if (!connection.rest)
      return close(connection.id, absl::DataLossError("its last figures could not be read"));
    with_rest_.insert(connection.id);
  } else if (what == wire::Passed::kConnection) {
    if (socket_option(file.get(), SO_DOMAIN) == AF_UNIX &&
        socket_option(file.get(), SO_TYPE) == SOCK_STREAM) {
      admit(std::move(file));
    }
  } else if (file && connection.client.stream != 0) {
    sink_.on_file(connection.client, what, std::move(file));
  } else if (file && connection.has_greeted && connection.early_files.size() < kMaxEarlyFiles) {
    connection.early_files.emplace_back(what, std::move(file));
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
  connection.client.wants_verdict = hello.wants_verdict;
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
  const bool is_first = connection.client.stream == 0;
  if (is_first) {
    if (absl::Status status = claim_stream(connection, chunk.stream); !status.ok()) return status;
  } else if (chunk.stream != connection.client.stream) {
    return absl::InvalidArgumentError("it changed its stream");
  }
  absl::Status status = sink_.on_chunk(connection.client, chunk);
  if (!is_first || !status.ok()) return status;
  send_verdict(connection.client, status);
  for (auto& [what, file] : std::exchange(connection.early_files, {}))
    sink_.on_file(connection.client, what, std::move(file));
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

std::unique_ptr<Server::Connection> Server::detach(uint64_t id) {
  std::unique_ptr<Connection> connection = std::move(connections_.extract(id).mapped());
  // Closing is not enough: a client may hold a copy of a socket that it passed.
  epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, connection->socket.get(), nullptr);
  strangers_.erase(id);
  with_rest_.erase(id);
  buffer_bytes_ -= connection->buffer_bytes;
  connection_of_stream_.erase(connection->client.stream);
  return connection;
}

void Server::close(uint64_t id, const absl::Status& why) {
  const std::unique_ptr<Connection> connection = detach(id);
  connection->client.left_mid_chunk = !connection->reader.unread().empty();
  if (!why.ok()) send_verdict(connection->client, why);
  sink_.on_close(connection->client, why);
}

}  // namespace heapledger::server
