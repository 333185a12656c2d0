// The owner of one process's stream, for as long as one connection lasts. The event loop feeds it,
// and any thread may look at it.
#pragma once

#include <absl/status/statusor.h>

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "collector/ledger/process_decoder.h"
#include "collector/os/other_process.h"
#include "collector/os/timed_socket.h"
#include "collector/server/client.h"
#include "collector/session/device_rests.h"
#include "collector/session/kept_binaries.h"
#include "collector/session/limit_watch.h"
#include "collector/wire/request.h"

namespace heapledger::session {

struct Terms {
  size_t max_sites = ledger::kMaxSites;
  size_t max_detail_bytes = SIZE_MAX;  // As in ledger::DecoderOptions.
  // Whether the collector started the process or an ancestor. It then opens the paths that the
  // process names, and leaves finding out how it ended to whoever waits for it.
  bool is_descendant = false;
};

inline constexpr std::string_view kSilentEndNote =
    "The connection ended without a last word, as it does when SIGKILL or the kernel's "
    "out-of-memory killer ends a process, or the network fails.";

void set_ending(ledger::Process& process, int wait_status);

class Session {
 public:
  struct State {
    ledger::ProcessDecoder decoder;  // Its tables only ever grow.
    pid_t pid = 0;                   // In the collector's namespace; 0 if the kernel does not tell.
    os::Clock::time_point last_heard{};
    LimitWatch limit_watch{};

    // The pid by which users of this host know it.
    [[nodiscard]] uint32_t shown_pid() const { return pid != 0 ? pid : decoder.process().pid; }
  };

  struct Outcome {
    uint64_t paused_us = 0;
    // As the reply left it: the next tick would already void a scan. Not for a change of mode.
    std::optional<ledger::Process> process;
  };

  // Sessions that one thread feeds may share `binaries`, if no other thread calls open_binary().
  Session(server::Client client, uint64_t serial, Terms terms,
          std::shared_ptr<KeptBinaries> binaries = std::make_shared<KeptBinaries>());

  [[nodiscard]] const server::Client& client() const { return client_; }
  // No other session of this collector has it.
  [[nodiscard]] uint64_t serial() const { return serial_; }

  // The event loop waits meanwhile, so `look` must not block.
  auto with_state(auto&& look) {
    const std::lock_guard lock(mutex_);
    return look(state_);
  }
  uint32_t shown_pid();
  bool is_connected();
  // Whether the Process record has come.
  bool has_started();
  // About how much memory its tables take.
  size_t footprint();
  // The module's file as the process had it, if that was kept.
  os::Descriptor open_binary(const ledger::Module& module);
  // The compact form of everything so far.
  void encode(ledger::ChunkWriter& writer);
  // A copy, marked as that of a running process.
  ledger::Process snapshot();

  // Held while a copy for an asker exists, so that many askers cost the memory of one.
  std::mutex& one_copy() { return one_copy_; }

  // Sends a request and waits for the reply. DeadlineExceeded leaves the request standing.
  absl::StatusOr<Outcome> ask(wire::Request request, std::chrono::milliseconds patience);

  // These are for the event loop.
  absl::Status apply(const ledger::Chunk& chunk, BinaryPool& pool);
  void take_file(wire::Passed what, os::Descriptor file, BinaryPool& pool);
  void note_unfinished_chunk() { has_unfinished_chunk_ = true; }
  // `why` is OK unless the process was refused.
  void disconnect(const absl::Status& why, bool collector_is_stopping);

  // After disconnect(): learns all that it can about the process's end, which may take a moment.
  void settle_ending();
  // Does that, and gives a copy.
  ledger::Process final_record();

 private:
  struct Question {
    bool wants_process = false;
    std::optional<absl::StatusOr<Outcome>> answer;
  };

  void look_from_outside();
  void take_wait_status(int status);
  void take_reply(const wire::Reply& reply);
  void keep_binaries(std::span<const ledger::Module> modules, BinaryPool& pool);
  ledger::Process copy_as_snapshot();

  const server::Client client_;
  const uint64_t serial_;
  const bool is_descendant_;
  std::mutex one_copy_;
  std::mutex mutex_;
  std::condition_variable answered_;
  State state_;
  const std::shared_ptr<KeptBinaries> binaries_;
  os::OtherProcess kernel_view_;
  DeviceRests device_rests_;
  const os::Clock::time_point connected_at_ = os::Clock::now();
  os::Clock::duration time_on_binaries_{};
  bool connected_ = true;
  bool has_unfinished_chunk_ = false;
  bool may_have_died_ = false;  // It left without saying why.
  uint32_t requests_sent_ = 0;
  uint32_t last_reply_ = 0;
  std::map<uint32_t, Question> questions_;
};

}  // namespace heapledger::session
