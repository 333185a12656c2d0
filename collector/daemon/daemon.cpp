#include "collector/daemon/daemon.h"

#include <malloc.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstdlib>
#include <memory>

#include "collector/daemon/http.h"
#include "collector/daemon/log.h"
#include "collector/daemon/workers.h"
#include "collector/ledger/item_bytes.h"
#include "collector/os/signals.h"

namespace heapledger::daemon {
namespace {

// As sd_notify does, so that services which are ordered after the collector find its socket.
void tell_systemd(std::string_view news) {
  const char* path = std::getenv("NOTIFY_SOCKET");
  if (path == nullptr || !server::fits_socket_address(path)) return;
  sockaddr_un name{AF_UNIX, {}};
  const size_t length = std::string_view(path).copy(name.sun_path, sizeof name.sun_path);
  if (name.sun_path[0] == '@') name.sun_path[0] = '\0';
  const os::Descriptor socket(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  sendto(socket.get(), news.data(), news.size(), MSG_DONTWAIT, reinterpret_cast<sockaddr*>(&name),
         offsetof(sockaddr_un, sun_path) + length);
}

// A process takes a socket, a journal, a handle and perhaps its cgroups. What is left is for
// binaries and for questions.
Limits within_descriptors(Limits limits, size_t descriptors) {
  limits.max_processes = std::min(limits.max_processes, descriptors / 5);
  limits.max_binaries = std::min(limits.max_binaries, descriptors / 16);
  return limits;
}

class Daemon {
 public:
  Daemon(const DaemonOptions& options, Roster& roster, const Services& services)
      : options_(options),
        services_(services),
        roster_(roster),
        descriptors_(os::raise_descriptor_limit()),
        limits_(within_descriptors(options.limits, descriptors_)),
        folder_(options.folder, options.retention),
        finisher_(folder_, services.annotate, limits_.max_memory_bytes),
        intake_(limits_, folder_, finisher_, roster) {}

  absl::Status start() {
    if (absl::Status status = folder_.prepare(); !status.ok()) return status;
    const sigset_t stop_signals = os::signal_set({SIGTERM, SIGINT});
    signals_.reset(signalfd(-1, &stop_signals, SFD_CLOEXEC));
    if (!signals_) return os::system_error("cannot watch signals");

    // There is room beyond the processes, so that an operator can still ask a full collector.
    const size_t strangers = std::clamp<size_t>(descriptors_ / 16, 4, 1024);
    absl::StatusOr<std::unique_ptr<server::Server>> created = server::Server::create(
        {.token = options_.token,
         .max_clients = limits_.max_processes + strangers,
         .max_strangers = strangers,
         .max_buffer_bytes =
             std::max(limits_.max_memory_bytes / 8, size_t{8} * wire::kMaxChunkBytes),
         .on_command =
             [this](const server::Client& client, os::Descriptor socket, std::string command) {
               take_command(client, std::move(socket), std::move(command));
             }},
        intake_);
    if (!created.ok()) return created.status();
    server_ = *std::move(created);

    absl::Status status = server_->watch(signals_.get(), [this] {
      signalfd_siginfo signal{};
      if (read(signals_.get(), &signal, sizeof signal) > 0) stopping_ = true;
    });
    // HTTP first: whoever waits for the sockets to appear then finds it too.
    if (status.ok() && options_.http) status = listen_for_http(*options_.http);
    for (const server::Address& address : options_.addresses) {
      if (status.ok()) status = listen(address);
    }
    return status;
  }

  void serve() {
    constexpr std::chrono::milliseconds kTendingInterval{500};
    tell_systemd("READY=1");
    for (os::Deadline next_tending; !stopping_;) {
      server_->poll(kTendingInterval);
      if (os::Clock::now() < next_tending) continue;
      next_tending = os::Clock::now() + kTendingInterval;
      intake_.tend_journals();
      restore_sockets();
      askers_.join_finished();
      scrapers_.join_finished();
    }
    tell_systemd("STOPPING=1");
    spdlog::info("stopping");
    server_->drain(std::chrono::seconds(1));
    intake_.stop();
    server_.reset();
  }

 private:
  void restore_sockets() {
    const absl::Status status = server_->restore_sockets();
    roster_.is_reachable = status.ok();
    if (!status.ok())
      log_rarely(spdlog::level::err, "its socket's file is gone: " + std::string(status.message()));
  }

  absl::Status listen(const server::Address& address) {
    absl::StatusOr<server::Listener> listener =
        server::Listener::open(address, 0600, !options_.token.empty());
    if (!listener.ok()) return listener.status();
    if (options_.group) {
      if (absl::Status status = listener->share_with(*options_.group); !status.ok()) return status;
    }
    roster_.set_address(listener->address());
    spdlog::info("listening on " + listener->address());
    return server_->listen(*std::move(listener));
  }

  absl::Status listen_for_http(const server::Address& address) {
    http_.emplace(options_.http_token, options_.group, services_.serve_http);
    absl::StatusOr<server::Listener> listener =
        server::Listener::open(address, 0600, !options_.http_token.empty());
    if (!listener.ok()) return listener.status();
    spdlog::info("serving http://" + listener->address().substr(sizeof "tcp"));
    return server_->listen(*std::move(listener), [this](os::Descriptor socket) {
      const server::Client client = server::identify(socket.get());
      hand_over(scrapers_, client, std::move(socket),
                [this, client](int fd) { http_->serve(fd, client); });
    });
  }

  void take_command(const server::Client& client, os::Descriptor socket, std::string bytes) {
    hand_over(askers_, client, std::move(socket), [this, client, bytes = std::move(bytes)](int fd) {
      Command command;
      ledger::Bytes rest = ledger::as_bytes(bytes);
      send_answer(fd,
                  wire::decode(rest, command)
                      ? services_.answer(command, client)
                      : absl::InvalidArgumentError(
                            "the collector does not know this command; is it an older version?"));
    });
  }

  void hand_over(Workers& workers, const server::Client& client, os::Descriptor socket,
                 std::function<void(int)> work) {
    if (workers.start(client.owner(), std::move(socket), std::move(work))) return;
    ++roster_.refused_clients;
    log_rarely(spdlog::level::warn,
               "refused " + client.description() + ": too many questions are open", client.owner());
  }

  const DaemonOptions& options_;
  const Services& services_;
  Roster& roster_;
  const size_t descriptors_;
  const Limits limits_;
  LedgerFolder folder_;
  LedgerFinisher finisher_;
  Intake intake_;
  std::optional<HttpService> http_;
  Workers askers_;
  Workers scrapers_;
  os::Descriptor signals_;
  std::unique_ptr<server::Server> server_;
  bool stopping_ = false;
};

}  // namespace

void block_stop_signals() {
  const sigset_t blocked = os::signal_set({SIGTERM, SIGINT, SIGPIPE, SIGXFSZ});
  pthread_sigmask(SIG_BLOCK, &blocked, nullptr);
}

absl::Status run_daemon(const DaemonOptions& options, Roster& roster, const Services& services) {
  // Every short-lived thread would otherwise leave an arena of its own behind.
  mallopt(M_ARENA_MAX, 2);
  Daemon daemon(options, roster, services);
  absl::Status status = daemon.start();
  if (status.ok()) daemon.serve();
  return status;
}

}  // namespace heapledger::daemon
