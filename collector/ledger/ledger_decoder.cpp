#include "collector/ledger/ledger_decoder.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "collector/ledger/limits.h"
#include "collector/ledger/stored_records.h"
#include "collector/wire/codec.h"

namespace heapledger::ledger {

absl::Status LedgerDecoder::feed(Bytes bytes) {
  const auto is_zero = [](uint8_t byte) { return byte == 0; };
  if (!zeroed_tail_.ok())
    return std::ranges::all_of(bytes, is_zero) ? absl::OkStatus() : zeroed_tail_;
  reader_.feed(bytes);
  while (true) {
    const absl::StatusOr<std::optional<Chunk>> next = reader_.next();
    if (!next.ok() && reader_.bad_chunk_ends_in_zeros()) {
      zeroed_tail_ = located(next.status());
      return absl::OkStatus();
    }
    if (!next.ok()) return located(next.status());
    const std::optional<Chunk>& chunk = *next;
    if (!chunk) return absl::OkStatus();
    if (const absl::Status status = apply(*chunk); !status.ok()) return located(status);
  }
}

absl::StatusOr<Ledger> LedgerDecoder::finish(bool is_being_written) && {
  if (zeroed_tail_.ok() && reader_.last_header_is_wrong()) {
    return located(absl::DataLossError("a chunk's length does not match its content"));
  }
  for (ProcessDecoder& decoder : processes_) {
    if (decoder.starts() != 0) ledger_.processes.push_back(std::move(decoder.settled_process()));
  }
  sort_by_start(ledger_.processes);
  for (Process& process : ledger_.processes) {
    if (is_being_written && process.ending == wire::Ending::kLost)
      process.ending = wire::Ending::kRunning;
    process.is_snapshot |= is_being_written && process.ending == wire::Ending::kRunning;
  }
  if (!is_being_written || !zeroed_tail_.ok()) warn_if_unfinished();
  return std::move(ledger_);
}

void LedgerDecoder::warn_if_unfinished() {
  const auto has_no_end = [](const Process& process) {
    return process.ending == wire::Ending::kLost || process.ending == wire::Ending::kRunning;
  };
  const std::vector<Process>& processes = ledger_.processes;
  if (!reader_.unread().empty() || sealing_ == Sealing::kOpened ||
      (sealing_ == Sealing::kNone && processes.empty())) {
    ledger_.losses.emplace_back("the ledger is cut short");
    ledger_.warnings.push_back(
        absl::StrCat("The ledger is cut short after ", reader_.chunk_offset(), " readable bytes",
                     zeroed_tail_.ok() ? "; " : ", and ends in zeros; ",
                     processes.empty() ? "no process is in them." : "what came later is missing."));
  } else if (sealing_ == Sealing::kNone &&
             std::any_of(processes.begin(), processes.end(), has_no_end)) {
    ledger_.warnings.emplace_back(
        "The ledger stops before the run does: it is still being written, its writer was killed, "
        "or it was cut short.");
  }
}

absl::Status LedgerDecoder::apply(const Chunk& chunk) {
  if (chunk.stream == kLedgerStream) return apply_stored_records(chunk.payload);
  ProcessDecoder*& decoder = process_of_stream_[chunk.stream];
  if (decoder == nullptr) decoder = &processes_.emplace_back(chunk.stream);
  return decoder->apply(chunk.payload);
}

absl::Status LedgerDecoder::apply_stored_records(Bytes payload) {
  for (Record record; !payload.empty();) {
    if (!take_record(payload, record)) return absl::DataLossError("a record overruns its chunk");
    while (record.type == Seal::kType && !record.body.empty()) {
      if (!take_seal(record.body)) return absl::DataLossError("a Seal record is malformed");
    }
    while (record.type == AttachmentPiece::kType && !record.body.empty()) {
      if (!take_attachment_piece(record.body)) {
        return absl::DataLossError("an attachment is malformed or goes over the limit");
      }
    }
  }
  return absl::OkStatus();
}

bool LedgerDecoder::take_seal(Bytes& body) {
  Seal seal;
  if (!wire::decode(body, seal)) return false;
  sealing_ = seal.closes ? Sealing::kClosed : Sealing::kOpened;
  return true;
}

bool LedgerDecoder::take_attachment_piece(Bytes& body) {
  AttachmentPiece piece;
  if (!wire::decode(body, piece) || piece.name.size() > kMaxTextBytes ||
      attachment_bytes_.size() + piece.bytes.size() > kMaxAttachmentBytes) {
    return false;
  }
  attachment_bytes_ += piece.bytes;
  if (piece.last) {
    ledger_.attachments.push_back({std::string(piece.name), std::exchange(attachment_bytes_, {})});
  }
  return true;
}

absl::Status LedgerDecoder::located(const absl::Status& status) const {
  if (!absl::IsDataLoss(status)) return status;
  return absl::DataLossError(
      absl::StrCat("damaged at byte ", reader_.chunk_offset(), ": ", status.message()));
}

void sort_by_start(std::vector<Process>& processes) {
  std::stable_sort(processes.begin(), processes.end(), [](const Process& a, const Process& b) {
    return a.start_unix_us < b.start_unix_us;
  });
}

}  // namespace heapledger::ledger
