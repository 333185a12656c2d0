#include "collector/server/daemon.h"

#include <absl/strings/str_cat.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <map>
#include <memory>

#include "collector/ledger/ledger_name.h"
#include "collector/os/signals.h"
#include "collector/server/log.h"
#include "collector/server/recording.h"
#include "collector/server/server.h"

namespace heapledger::server {
namespace {

std::string describe(const Client& client) {
  return client.pid == 0 ? "a remote client" : absl::StrCat("process ", client.pid);
}

// Gives each stream a recording and a file of its own.
class LedgerFolder : public Sink {
 public:
  LedgerFolder(const DaemonOptions& options, size_t max_binaries)
      : folder_(options.folder), finisher_(options.annotate) {
    pool_.set_capacity(max_binaries);
  }

  ~LedgerFolder() override {
    for (auto& [stream, open] : open_) finish(*open);
  }

  absl::Status on_chunk(const Client& client, const ledger::Chunk& chunk) override {
    std::unique_ptr<OpenLedger>& open = open_[chunk.stream];
    if (!open) open = std::make_unique<OpenLedger>(pool_);
    const bool was_writing = open->recording.journal_status().ok();
    if (absl::Status status = open->recording.on_chunk(client, chunk); !status.ok()) return status;
    if (open->path.empty()) {
      const ledger::Process* process = open->recording.find(chunk.stream);
      if (process == nullptr) return absl::InvalidArgumentError("it did not start with Process");
      start_file(*open, *process, chunk);
      log(LogLevel::kDebug, absl::StrCat(describe(client), " records to ", open->path));
    }
    if (const absl::Status status = open->recording.journal_status(); was_writing && !status.ok()) {
      log(LogLevel::kError, std::string(status.message()));
    }
    return absl::OkStatus();
  }

  void on_binary(const Client& client, os::Descriptor file) override {
    open_.at(client.stream)->recording.on_binary(client, std::move(file));
  }

  void on_close(const Client& client, const absl::Status& why) override {
    if (!why.ok()) {
      log(LogLevel::kWarning, absl::StrCat("refused ", describe(client), ": ", why.message()));
    }
    if (const auto closed = open_.extract(client.stream)) {
      closed.mapped()->recording.on_close(client, why);
      finish(*closed.mapped());
    }
  }

 private:
  struct OpenLedger {
    explicit OpenLedger(BinaryPool& pool) : recording(binaries, pool) {}

    std::string path;
    KeptBinaries binaries;
    Recording recording;
  };

  void start_file(OpenLedger& open, const ledger::Process& process, const ledger::Chunk& first) {
    open.path = absl::StrCat(
        folder_, "/", ledger::program_label(process.command.empty() ? "" : process.command.front()),
        ".", process.pid, ".", absl::Hex(process.stream, absl::kZeroPad16), ".ledger");
    finisher_.reserve(open.path);
    absl::StatusOr<os::ReplacementFile> file = os::ReplacementFile::begin(open.path);
    if (!file.ok()) return log(LogLevel::kError, std::string(file.status().message()));
    Journal journal(open.path, *std::move(file));
    journal.append(first.stored);
    open.recording.start_journal(std::move(journal));
  }

  void finish(OpenLedger& open) {
    if (open.path.empty()) return;
    LedgerFinisher::Job job{open.path, {}, {}};
    for (RecordedProcess& recorded : std::move(open.recording).finish()) {
      job.ledger.processes.push_back(std::move(recorded.process));
    }
    job.binaries = std::move(open.binaries);
    finisher_.submit(std::move(job));
  }

  std::string folder_;
  BinaryPool pool_;
  LedgerFinisher finisher_;
  std::map<uint64_t, std::unique_ptr<OpenLedger>> open_;
};

absl::Status prepare_folder(const std::string& folder) {
  for (size_t end = 0; end != std::string::npos;) {
    end = folder.find('/', end + 1);
    const std::string part = folder.substr(0, end);
    if (access(part.c_str(), F_OK) != 0 && mkdir(part.c_str(), 0700) != 0 && errno != EEXIST) {
      return os::system_error("cannot create " + part);
    }
  }
  if (access((folder + "/.").c_str(), W_OK) != 0) return os::system_error("cannot write " + folder);
  return absl::OkStatus();
}

absl::Status listen(Server& server, const Address& address, bool has_token) {
  absl::StatusOr<Listener> listener = Listener::open(address, 0600, has_token);
  if (!listener.ok()) return listener.status();
  log(LogLevel::kInfo, "listening on " + listener->address());
  return server.listen(*std::move(listener));
}

}  // namespace

absl::Status run_daemon(const DaemonOptions& options) {
  if (absl::Status status = prepare_folder(options.folder); !status.ok()) return status;
  // Blocked before the finisher's thread starts, which inherits the mask.
  const sigset_t blocked = os::signal_set({SIGTERM, SIGINT, SIGPIPE, SIGXFSZ});
  pthread_sigmask(SIG_BLOCK, &blocked, nullptr);
  const sigset_t stop_signals = os::signal_set({SIGTERM, SIGINT});
  const os::Descriptor signals(signalfd(-1, &stop_signals, SFD_CLOEXEC));
  if (!signals) return os::system_error("cannot watch signals");

  // A client takes a socket and a journal, and what is left is for binaries and for symbolising.
  const size_t descriptors = os::raise_descriptor_limit();
  ServerOptions server_options{.token = options.token};
  server_options.max_clients = std::min(server_options.max_clients, descriptors / 4);
  LedgerFolder folder(options, descriptors / 4);
  const absl::StatusOr<std::unique_ptr<Server>> created = Server::create(server_options, folder);
  if (!created.ok()) return created.status();
  Server& server = **created;

  bool stopping = false;
  absl::Status status = server.watch(signals.get(), [&] {
    signalfd_siginfo signal{};
    if (read(signals.get(), &signal, sizeof signal) > 0) stopping = true;
  });
  for (const Address& address : options.addresses) {
    if (status.ok()) status = listen(server, address, !options.token.empty());
  }
  if (!status.ok()) return status;
  while (!stopping) server.poll(Server::kForever);
  log(LogLevel::kInfo, "stopping");
  server.drain();
  return absl::OkStatus();
}

}  // namespace heapledger::server
