// How `heapledger attach` and libheapledger.so meet inside a running process.
//
// attach has the process make a pair of sockets, and sends one Invitation through it. Then it has
// the process call kAttachFunction with its end, which from then on carries the stream. The leash,
// a socket that comes with the Invitation, brings back an Acceptance. The recording lasts until
// attach sends a byte on the leash, or until the leash closes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace heapledger::wire {

// void (int* socket, int may_stay). It takes the socket over, and leaves -1. With `may_stay` the
// calling thread is the library's to keep until the recording is over.
inline constexpr std::string_view kAttachFunction = "heapledger_attach";

// What the loader is asked for. There is no such file: attach gives it a descriptor instead.
inline constexpr std::string_view kAttachedLibraryPath = "/heapledger-attach/libheapledger.so";
inline constexpr std::string_view kThreadName = "heapledger";

// The descriptors that come with an Invitation, in this order. The three files are those of
// /proc/PID, which the process may lack. The last is sent only to replace the stream's socket.
enum class Enclosure : uint8_t { kLeash, kStat, kMaps, kStatm, kStream, kCount };

struct Invitation {
  std::string_view variables;  // Each NAME=VALUE ends with a zero byte.
  std::string_view command;    // As in Process.
  bool wants_files = false;  // Of the modules so far, for a collector that cannot open them itself.
  bool has_seccomp_filter = false;

  static bool fields(auto& self, auto&& visit) {
    return visit(self.variables, self.command, self.wants_files, self.has_seccomp_filter);
  }
};
inline constexpr size_t kLongestInvitation = size_t{16} << 10;

struct Acceptance {
  std::string_view refusal;  // Empty if it records.
  bool may_be_retried = false;

  static bool fields(auto& self, auto&& visit) { return visit(self.refusal, self.may_be_retried); }
};

}  // namespace heapledger::wire
