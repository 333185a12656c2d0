#include "collector/daemon/intake.h"

#include <absl/strings/str_cat.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>

#include "collector/daemon/log.h"
#include "collector/ledger/identity.h"

namespace heapledger::daemon {
namespace {

using State = session::Session::State;

// In a server that runs for days, every busy site comes to have a sample for every moment.
constexpr size_t kMostDetailBytes = 64 << 10;

void rewrite(session::Journal& journal, session::Session& process) {
  journal.rewrite([&](ledger::ChunkWriter& writer) { process.encode(writer); });
}

}  // namespace

absl::Status Intake::on_chunk(const server::Client& client, const ledger::Chunk& chunk) {
  // A few compressed bytes could stand for any amount of work.
  if (chunk.was_compressed) return absl::InvalidArgumentError("it sent a compressed chunk");
  const absl::StatusOr<Entry*> admitted = admit(client);
  if (!admitted.ok()) return admitted.status();
  Entry& entry = **admitted;
  if (!entry.refusal.ok()) return entry.refusal;

  absl::Status status = entry.process->apply(chunk, entry.owner->pool);
  entry.process->with_state([&](const State& state) {
    // A process costs this much before it has sent anything.
    constexpr size_t kLeastFootprint = 8 << 10;
    set_footprint(entry, kLeastFootprint + state.decoder.footprint());
    if (entry.path.empty() && state.decoder.starts() != 0) {
      entry.path = folder_.path_for(state.decoder.process(), client);
    }
  });
  if (!entry.journal && !entry.path.empty()) {
    entry.hold = folder_.hold(entry.path);
    entry.journal.emplace(entry.path,
                          std::min<uint64_t>(256 << 10, folder_.retention().max_bytes / 1024));
    roster_.add(entry.process);
    spdlog::debug(absl::StrCat(client.description(), " records to ", entry.path));
  }
  if (!status.ok()) return status;
  record(entry, chunk);
  snapshot_if_near_limit(entry);
  while (roster_.table_bytes > limits_.max_memory_bytes) refuse_largest();
  return entry.refusal;
}

absl::StatusOr<Intake::Entry*> Intake::admit(const server::Client& client) {
  if (const auto known = entries_.find(client.stream); known != entries_.end())
    return &known->second;
  const std::string name = client.owner();
  if (const auto refused = refusals_.find({name, client.stream}); refused != refusals_.end()) {
    return refused->second;
  }
  const size_t share =
      limits_.max_processes - (client.is_own_user() ? 0 : limits_.max_processes / 4);
  const auto known_owner = owners_.find(name);
  if (entries_.size() >= limits_.max_processes ||
      (known_owner != owners_.end() && known_owner->second.processes >= share)) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the limit of ", limits_.max_processes,
                     " processes (--max-processes, ulimit -Hn), or its owner's share, is reached"));
  }
  Owner& owner = owners_[name];
  owner.pool.set_capacity(limits_.max_binaries);
  ++owner.processes;
  const session::Terms terms{.max_sites = limits_.max_sites, .max_detail_bytes = kMostDetailBytes};
  return &(entries_[client.stream] = {
               std::make_shared<session::Session>(client, ++last_serial_, terms), &owner});
}

void Intake::record(Entry& entry, const ledger::Chunk& chunk) {
  session::Journal& journal = *entry.journal;
  if (journal.has_started()) {
    journal.append(chunk.stored);
    if (journal.status().ok() && journal.wants_rewrite(entry.footprint)) {
      rewrite(journal, *entry.process);
    }
    return;
  }
  // What an earlier collector left stays until the replay has figures to replace it with.
  const bool has_figures =
      entry.process->with_state([](const State& state) { return state.decoder.has_ticked(); });
  if (has_figures || access(entry.path.c_str(), F_OK) != 0) rewrite(journal, *entry.process);
}

void Intake::snapshot_if_near_limit(Entry& entry) {
  constexpr uint64_t kSoonSeconds = 10;
  // It takes a good fall to leave, so that a process at the threshold is saved once.
  const bool is_near = entry.process->with_state([&](const State& state) {
    const ledger::MemoryLimit& limit = state.decoder.process().outside.limit;
    const uint64_t percent = limit.bytes < 100 ? 0 : limit.used_bytes / (limit.bytes / 100);
    const bool is_soon = state.limit_watch.seconds_left().value_or(UINT64_MAX) < kSoonSeconds;
    return state.decoder.has_ticked() && percent >= (entry.is_near_limit || is_soon ? 70 : 90);
  });
  if (std::exchange(entry.is_near_limit, is_near) || !is_near) return;
  const std::string path = LedgerFolder::near_limit_path(entry.path);
  spdlog::warn(entry.process->client().description() + " is near its memory limit; saving " + path);
  finisher_.submit(
      {path, folder_.hold(path), entry.process, entry.footprint, /*is_snapshot=*/true});
}

void Intake::set_footprint(Entry& entry, size_t bytes) {
  const size_t change = bytes - std::exchange(entry.footprint, bytes);  // Modulo 2^64.
  entry.owner->footprint += change;
  roster_.table_bytes += change;
}

void Intake::refuse_largest() {
  Entry& largest = std::ranges::max_element(entries_, {}, [](const auto& item) {
                     return std::pair(item.second.owner->footprint, item.second.footprint);
                   })->second;
  largest.refusal = absl::ResourceExhaustedError(
      absl::StrCat("the collector's tables passed their limit of ", limits_.max_memory_bytes,
                   " bytes (--max-memory), and this process had the largest"));
  set_footprint(largest, 0);
  send_verdict(largest.process->client(), largest.refusal);
  // The event loop then finds the connection at its end.
  shutdown(largest.process->client().socket, SHUT_RDWR);
}

void Intake::on_file(const server::Client& client, wire::Passed what, os::Descriptor file) {
  Entry& entry = entries_.at(client.stream);
  entry.process->take_file(what, std::move(file), entry.owner->pool);
}

void Intake::on_close(const server::Client& client, const absl::Status& why) {
  auto closed = entries_.extract(client.stream);
  const absl::Status refusal = closed && why.ok() ? closed.mapped().refusal : why;
  if (!refusal.ok()) {
    ++roster_.refused_clients;
    log_rarely(spdlog::level::warn,
               absl::StrCat("refused ", client.description(), ": ", refusal.message()),
               absl::StrCat(client.owner(), refusal.message()));
  }
  if (!closed) return;
  if (client.left_mid_chunk) closed.mapped().process->note_unfinished_chunk();
  if (!refusal.ok()) remember_refusal(client, refusal);
  finish(closed.mapped(), refusal, /*collector_is_stopping=*/false);
}

void Intake::remember_refusal(const server::Client& client, const absl::Status& why) {
  constexpr size_t kMostRefusals = 4096;
  refusals_[refusal_order_.emplace_back(client.owner(), client.stream)] = why;
  if (refusal_order_.size() <= kMostRefusals) return;
  refusals_.erase(refusal_order_.front());
  refusal_order_.pop_front();
}

void Intake::stop() {
  for (auto& [stream, entry] : entries_)
    finish(entry, entry.refusal, /*collector_is_stopping=*/true);
  entries_.clear();
}

void Intake::finish(Entry& entry, const absl::Status& why, bool collector_is_stopping) {
  session::Session& process = *entry.process;
  const auto ending = [](const State& state) { return state.decoder.process().ending; };
  const wire::Ending told = process.with_state(ending);
  process.disconnect(why, collector_is_stopping);
  roster_.remove(process);
  set_footprint(entry, 0);
  if (--entry.owner->processes == 0) owners_.erase(process.client().owner());
  if (!entry.journal) return;
  if (!entry.journal->has_started() && why.ok()) return folder_.release(entry.path);
  // Names take a while, and how it ended should not wait for them.
  if (entry.room_needed == 0 && (!why.ok() || process.with_state(ending) != told))
    rewrite(*entry.journal, process);
  // It counts again once it can be deleted; meanwhile it would only push out others' ledgers.
  folder_.set_size(entry.path, 0);
  LedgerFinisher::Job job = {entry.path, entry.hold, entry.process, process.footprint()};
  process.with_state([&](const State& state) {
    const ledger::Process& record = state.decoder.process();
    if (record.outside.memory_kill == ledger::MemoryKill::kYes)
      spdlog::warn(process.client().description() + " was killed for lack of memory; see " +
                   entry.path);
    if (entry.journal->status().ok()) return;
    job.at_stake = {service_name(record), 1, record.start_unix_us / 1'000'000,
                    static_cast<uint64_t>(time(nullptr))};
  });
  entry.journal.reset();
  finisher_.submit(std::move(job));
}

void Intake::tend_journals() {
  uint64_t total_bytes = 0;
  for (const auto& [stream, entry] : entries_)
    total_bytes += entry.journal ? entry.journal->file_bytes() : 0;
  shrink_journals(total_bytes);

  size_t failing = 0;
  bool is_worth_trying = true;
  for (auto& [stream, entry] : entries_) {
    if (!entry.journal) continue;
    session::Journal& journal = *entry.journal;
    if (!journal.status().ok() && is_worth_trying &&
        total_bytes + entry.room_needed <= folder_.retention().max_bytes) {
      rewrite(journal, *entry.process);
      total_bytes += std::exchange(entry.room_needed, 0);
      is_worth_trying = journal.status().ok();
      if (is_worth_trying) spdlog::info(entry.path + " is up to date again");
    }
    folder_.set_size(entry.path, journal.file_bytes());
    if (journal.status().ok()) continue;
    ++failing;
    log_rarely(spdlog::level::err,
               std::string(journal.status().message()) + "; the figures are kept in memory",
               "journal");
  }
  roster_.unsaved_ledgers = failing + finisher_.unsaved();
  roster_.dropped_processes = folder_.drop_count();
  roster_.ledger_bytes = folder_.bytes();
}

// Finished ledgers make way for journals, so these alone count here.
void Intake::shrink_journals(uint64_t& total_bytes) {
  const auto size_of = [](const auto& item) {
    return item.second.journal ? item.second.journal->file_bytes() : 0;
  };
  const uint64_t limit = folder_.retention().max_bytes;
  for (auto& item : entries_) {
    Entry& entry = item.second;
    if (total_bytes <= limit) return;
    if (size_of(item) == 0) continue;
    total_bytes -= size_of(item);
    rewrite(*entry.journal, *entry.process);
    total_bytes += size_of(item);
  }
  while (total_bytes > limit) {
    Entry& largest = std::ranges::max_element(entries_, {}, size_of)->second;
    largest.room_needed = largest.journal->file_bytes();
    total_bytes -= largest.room_needed;
    largest.journal->remove(
        absl::ResourceExhaustedError("--max-disk leaves no room for " + largest.path));
  }
}

}  // namespace heapledger::daemon
