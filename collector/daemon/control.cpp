#include "collector/daemon/control.h"

#include "collector/ledger/chunk_writer.h"
#include "collector/ledger/item_bytes.h"
#include "collector/os/timed_socket.h"

namespace heapledger::daemon {
namespace {

struct EncodedAnswer {
  bool is_error = false;
  std::string_view message;
  std::string_view body;
  bool is_partial = false;

  static bool fields(auto& self, auto&& visit) {
    return visit(self.is_error, self.message, self.body, self.is_partial);
  }
};

// What the collector needs beyond its own waiting. A snapshot reads names from the binaries.
std::chrono::seconds time_to_work(Verb verb) {
  return std::chrono::seconds(verb == Verb::kSnapshot ? 120 : 5);
}

}  // namespace

absl::StatusOr<Answer> send_command(const Collector& collector, const Command& command) {
  const os::Deadline deadline = os::Clock::now() + std::chrono::milliseconds(command.patience_ms) +
                                time_to_work(command.verb);
  const absl::StatusOr<os::Descriptor> socket = server::connect_to(collector.address, deadline);
  if (!socket.ok()) return socket.status();

  std::string question;
  ledger::ChunkWriter writer(wire::Codec::kNone, [&](std::span<const uint8_t> bytes) {
    question += ledger::as_text(bytes);
  });
  writer.write_preamble();
  writer.add(wire::Hello{collector.token});
  writer.add(command);
  writer.flush();

  const std::string name = "the collector at " + server::address_text(collector.address);
  std::string bytes;
  const bool has_ended = os::send_all(socket->get(), question, deadline) &&
                         os::receive_until(socket->get(), "", SIZE_MAX, deadline, bytes);
  if (!has_ended && errno == ETIMEDOUT)
    return absl::DeadlineExceededError(name + " does not answer");
  if (bytes.empty()) {
    return absl::UnavailableError(
        name + " hung up; if it has a token, set HEAPLEDGER_TOKEN or give --token-file");
  }
  std::span<const uint8_t> rest = ledger::as_bytes(bytes);
  EncodedAnswer answer;
  if (!wire::decode(rest, answer))
    return absl::DataLossError(name + " did not give a whole answer");
  if (answer.is_error) return absl::FailedPreconditionError(std::string(answer.message));
  return Answer{std::string(answer.message), std::string(answer.body), answer.is_partial};
}

void send_answer(int socket, const absl::StatusOr<Answer>& answer) {
  const std::string error(answer.status().message());
  std::string bytes;
  ledger::append_item(
      bytes, answer.ok() ? EncodedAnswer{false, answer->remark, answer->body, answer->is_partial}
                         : EncodedAnswer{true, error, {}});
  os::send_all(socket, bytes, os::Clock::now() + std::chrono::seconds(60));
}

}  // namespace heapledger::daemon
