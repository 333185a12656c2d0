#include "interposer/transport/guest.h"

#include <memory>

namespace heapledger::guest {
namespace {

constinit Feed guest_feed{send_what_fits};
constinit Connection guest_connection{hidden::guest_stream};
constinit ModuleFiles guest_files{guest_connection};

}  // namespace

long open(const File& socket, std::string_view token, const wire::Process& description,
          const Buffer<wire::ModeSet>& modes, Encoder* twin) {
  if (const long error = guest_connection.adopt(socket)) return error;
  guest_connection.enlarge_buffer();
  guest_feed.encoder.share_changes_with(twin);
  guest_feed.start(random_word() | 1, wire::Hello{token}, description, modes);
  // Where there is next to nothing yet, and so this is quick.
  if (twin == nullptr) guest_feed.put_state(std::nullopt);
  send_what_fits();
  guest_files.start_over();
  return 0;
}

Feed* feed() { return guest_connection.is_open() ? &guest_feed : nullptr; }
Connection& connection() { return guest_connection; }
ModuleFiles& module_files() { return guest_files; }

size_t send_what_fits() {
  Outbox& outbox = guest_feed.outbox;
  while (guest_connection.is_open() && !outbox.unsent().empty()) {
    const long sent = guest_connection.send(outbox.unsent());
    if (sent == 0) return outbox.size();
    if (sent > 0) outbox.mark_sent(static_cast<size_t>(sent));
  }
  return 0;
}

size_t update(const std::optional<resident::Account>& memory) {
  if (!guest_connection.is_open()) return 0;
  if (guest_connection.is_being_read()) guest_files.pass_postponed();
  if (const size_t left = send_what_fits()) return left;
  guest_feed.encoder.put_news();
  guest_feed.put_update(memory);
  return send_what_fits();
}

void send_last_words(const LastWords& words) {
  if (!guest_connection.is_open()) return;
  guest_files.pass_postponed();
  guest_feed.put_last_words(words);
  guest_connection.send_all(send_what_fits, kSecond);
}

void close() {
  guest_connection.close();
  guest_feed.encoder.share_changes_with(nullptr);
}

void forget() {
  if (hidden::guest_stream.number() < 0) return;
  guest_connection.close();
  std::construct_at(&guest_feed, send_what_fits);
  guest_files = ModuleFiles(guest_connection);
}

}  // namespace heapledger::guest
