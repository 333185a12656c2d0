#include "collector/session/recording.h"

#include <absl/strings/str_cat.h>
#include <spdlog/spdlog.h>

#include <algorithm>

namespace heapledger::session {

void Recording::start_journal(Journal journal) { journal_.emplace(std::move(journal)); }

absl::Status Recording::on_chunk(const server::Client& client, const ledger::Chunk& chunk) {
  std::shared_ptr<Session> session = find(client.stream);
  const bool is_new = !session || !session->is_connected();
  if (is_new) session = std::make_shared<Session>(client, ++last_serial_, terms_, binaries_);
  absl::Status status = session->apply(chunk, pool_);
  if (is_new && session->has_started()) add(session);
  if (!status.ok() || !journal_) return status;
  journal_->append(chunk.stored);
  if (journal_->wants_rewrite(session->footprint())) {
    journal_->rewrite([this](ledger::ChunkWriter& writer) {
      for (const std::shared_ptr<Session>& each : sessions_) each->encode(writer);
    });
  }
  return status;
}

// A process that connects again sends everything again.
void Recording::add(std::shared_ptr<Session> session) {
  spdlog::debug(session->client().description() + " has connected");
  const auto [place, is_first] =
      position_of_stream_.try_emplace(session->client().stream, sessions_.size());
  if (is_first) sessions_.emplace_back();
  sessions_[place->second] = std::move(session);
}

void Recording::on_file(const server::Client& client, wire::Passed what, os::Descriptor file) {
  find(client.stream)->take_file(what, std::move(file), pool_);
}

void Recording::on_close(const server::Client& client, const absl::Status& why) {
  if (!why.ok()) spdlog::debug(absl::StrCat("refused ", client.description(), ": ", why.message()));
  const std::shared_ptr<Session> session = find(client.stream);
  if (session && session->is_connected()) {
    session->disconnect(why, /*collector_is_stopping=*/false);
  } else if (absl::IsResourceExhausted(why)) {
    ++clients_turned_away_;
  }
}

std::shared_ptr<Session> Recording::find(uint64_t stream) const {
  const auto found = position_of_stream_.find(stream);
  return found == position_of_stream_.end() ? nullptr : sessions_[found->second];
}

bool Recording::is_connected(pid_t pid) const {
  return std::ranges::any_of(sessions_, [&](const std::shared_ptr<Session>& session) {
    return session->client().pid == pid && session->is_connected();
  });
}

bool Recording::has_process(const std::function<bool(const ledger::Process&)>& is_wanted) const {
  return std::ranges::any_of(sessions_, [&](const std::shared_ptr<Session>& session) {
    return session->with_state(
        [&](const Session::State& state) { return is_wanted(state.decoder.process()); });
  });
}

std::vector<RecordedProcess> Recording::finish() && {
  std::vector<RecordedProcess> recorded;
  for (const std::shared_ptr<Session>& session : sessions_) {
    if (session->is_connected()) session->disconnect({}, /*collector_is_stopping=*/true);
    session->settle_ending();
    session->with_state([&](Session::State& state) {
      recorded.push_back(
          {state.pid, std::move(state.decoder.settled_process()), state.decoder.spawned()});
    });
  }
  std::stable_sort(recorded.begin(), recorded.end(), [](const auto& a, const auto& b) {
    return a.process.start_unix_us < b.process.start_unix_us;
  });
  if (clients_turned_away_ != 0 && !recorded.empty()) {
    recorded.front().process.notes.push_back(
        {wire::NoteKind::kMissingProcess,
         absl::StrCat("Processes may be missing: the collector turned away ", clients_turned_away_,
                      " connections while too many were open (see ulimit -Hn)."),
         "processes that were turned away"});
  }
  return recorded;
}

}  // namespace heapledger::session
