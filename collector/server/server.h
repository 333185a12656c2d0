// The event loop: accepts clients, checks their token, and hands on their chunks and descriptors.
#pragma once

#include <absl/status/statusor.h>
#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "collector/ledger/chunk_reader.h"
#include "collector/os/descriptor.h"
#include "collector/server/address.h"
#include "collector/server/client.h"

namespace heapledger::server {

// Takes the same time wherever the two differ. `token` is not empty, and has no blanks around it.
bool is_token(std::string_view given, std::string_view token);

// Tells a client that wants to know whether its stream is accepted, which OK means.
void send_verdict(const Client& client, const absl::Status& verdict);

// What becomes of the clients' data. A stream has one client at a time: a process that connects
// again closes its earlier connection.
class Sink {
 public:
  virtual ~Sink() = default;
  // An error closes the connection.
  virtual absl::Status on_chunk(const Client& client, const ledger::Chunk& chunk) = 0;
  // A binary, or the cgroups.
  virtual void on_file(const Client& client, wire::Passed what, os::Descriptor file) = 0;
  // `why` is OK unless the server refused the client.
  virtual void on_close(const Client& client, const absl::Status& why) = 0;
};

struct ServerOptions {
  std::string token;  // Empty admits everyone who can connect.
  size_t max_clients = 16384;
  // Beyond this many clients that have yet to start a stream, the oldest is dropped.
  size_t max_strangers = 1024;
  // Beyond this much memory for unfinished chunks, the client with the most is dropped.
  size_t max_buffer_bytes = SIZE_MAX;
  // Takes over a connection whose Hello is followed by a command, with that record's body.
  std::function<void(const Client&, os::Descriptor socket, std::string command)> on_command{};
};

// Runs on one thread. A client gets one bounded read in each round, so none can starve the others.
class Server {
 public:
  static constexpr std::chrono::milliseconds kForever{-1};

  static absl::StatusOr<std::unique_ptr<Server>> create(ServerOptions options, Sink& sink);
  ~Server();

  // With `take`, the connections are the caller's to serve.
  absl::Status listen(Listener listener, std::function<void(os::Descriptor)> take = {});
  // Calls `on_readable` from poll() whenever `fd`, which must outlive the server, can be read.
  absl::Status watch(int fd, std::function<void()> on_readable);
  void unwatch(int fd);
  // Makes again the sockets' files that were deleted. An error if one stays out of reach.
  absl::Status restore_sockets();
  // For a client that has not come through a listener.
  void admit(os::Descriptor socket);

  // One round. False if nothing happened within `timeout`.
  bool poll(std::chrono::milliseconds timeout);
  // Handles all that was already sent or waits to be accepted. Clients that never stop sending are
  // left after `patience`, but not those that have gone.
  void drain(std::chrono::seconds patience = std::chrono::seconds(5));

  [[nodiscard]] size_t client_count() const { return connections_.size(); }

 private:
  struct Connection;

  Server(ServerOptions options, Sink& sink);
  absl::Status add_to_epoll(int fd, uint64_t id);
  void accept_from(int listener, const std::function<void(os::Descriptor)>& take);
  void receive(uint64_t id);
  void take_descriptor(Connection& connection, wire::Passed what, os::Descriptor file);
  absl::Status take_bytes(Connection& connection, ledger::Bytes bytes);
  void bound_buffers(Connection& connection);
  absl::Status take_hello(Connection& connection, const ledger::Chunk& chunk);
  absl::Status take_chunk(Connection& connection, const ledger::Chunk& chunk);
  absl::Status claim_stream(Connection& connection, uint64_t stream);
  std::unique_ptr<Connection> detach(uint64_t id);
  void close(uint64_t id, const absl::Status& why);

  ServerOptions options_;
  Sink& sink_;
  os::Descriptor epoll_;
  os::Descriptor spare_;  // Given up to refuse a client when no descriptor is left.
  std::deque<Listener> listeners_;
  // Watches and connections share one sequence of IDs, which are never used again.
  uint64_t next_id_ = 0;
  std::map<uint64_t, std::function<void()>> watches_;
  std::map<uint64_t, std::unique_ptr<Connection>> connections_;
  std::set<uint64_t> strangers_;
  std::set<uint64_t> with_rest_;  // Their next bytes are in a file, which epoll knows nothing of.
  size_t buffer_bytes_ = 0;
  std::map<uint64_t, uint64_t> connection_of_stream_;
  std::unique_ptr<uint8_t[]> buffer_;
};

}  // namespace heapledger::server
