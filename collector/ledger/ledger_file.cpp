#include "collector/ledger/ledger_file.h"

#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <vector>

#include "collector/ledger/item_bytes.h"
#include "collector/ledger/ledger_decoder.h"
#include "collector/ledger/process_encoder.h"
#include "collector/ledger/stored_records.h"

namespace heapledger::ledger {
namespace {

absl::Status about(const std::string& path, const absl::Status& status) {
  return {status.code(), absl::StrCat(path, ": ", status.message())};
}

// A collector that is stopped, or has no room on the disk, keeps the lock but writes nothing.
bool is_kept_up_to_date(int file) {
  constexpr time_t kLongestSilence = 10;
  struct stat status {};
  return os::is_locked_by_writer(file) && fstat(file, &status) == 0 &&
         time(nullptr) - status.st_mtime < kLongestSilence;
}

void encode_attachment(const Attachment& attachment, ChunkWriter& writer) {
  std::string_view rest = attachment.bytes;
  do {
    const std::string_view piece = rest.substr(0, wire::kMaxChunkBytes / 2);
    rest.remove_prefix(piece.size());
    writer.add(AttachmentPiece{attachment.name, rest.empty(), piece});
  } while (!rest.empty());
}

}  // namespace

absl::StatusOr<Ledger> read_ledger(const std::string& path) {
  const os::Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return os::system_error(path);
  const bool is_being_written = is_kept_up_to_date(file.get());
  LedgerDecoder decoder;
  std::vector<uint8_t> buffer(size_t{128} << 10);
  while (const ssize_t count = read(file.get(), buffer.data(), buffer.size())) {
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return os::system_error(path);
    const absl::Status status = decoder.feed(Bytes(buffer).first(count));
    if (!status.ok()) return about(path, status);
  }
  absl::StatusOr<Ledger> ledger = std::move(decoder).finish(is_being_written);
  if (!ledger.ok()) return about(path, ledger.status());
  return ledger;
}

void encode_ledger(const Ledger& ledger, ChunkWriter& writer) {
  writer.write_preamble();
  writer.select(kLedgerStream);
  writer.add(Seal{.closes = false});
  for (const Process& process : ledger.processes) encode_process(process, writer);
  writer.select(kLedgerStream);
  for (const Attachment& attachment : ledger.attachments) encode_attachment(attachment, writer);
  writer.add(Seal{.closes = true});
  writer.flush();
}

std::string ledger_to_bytes(const Ledger& ledger) {
  std::string all;
  ChunkWriter writer(wire::Codec::kZstd, [&](Bytes bytes) { all += as_text(bytes); });
  encode_ledger(ledger, writer);
  return all;
}

absl::StatusOr<Ledger> ledger_from_bytes(std::string_view bytes) {
  LedgerDecoder decoder;
  if (absl::Status status = decoder.feed(as_bytes(bytes)); !status.ok()) return status;
  return std::move(decoder).finish();
}

absl::Status append_ledger(const Ledger& ledger, os::ReplacementFile& file) {
  absl::Status status;
  ChunkWriter writer(wire::Codec::kZstd, [&](Bytes bytes) {
    if (status.ok()) status = file.append(bytes);
  });
  encode_ledger(ledger, writer);
  return status;
}

absl::Status write_ledger(const Ledger& ledger, const std::string& path) {
  absl::StatusOr<os::ReplacementFile> file = os::ReplacementFile::begin(path);
  if (!file.ok()) return file.status();
  const absl::Status status = append_ledger(ledger, *file);
  return status.ok() ? file->publish() : status;
}

}  // namespace heapledger::ledger
