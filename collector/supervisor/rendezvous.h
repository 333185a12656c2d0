// How the program finds the private collector, and the environment that tells it.
#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <string>
#include <vector>

#include "collector/server/server.h"

namespace heapledger::supervisor {

// A temporary folder for the socket. Other users can pass through it, because the program's
// children may drop their privileges; the token is what keeps strangers out.
class Rendezvous {
 public:
  static absl::StatusOr<Rendezvous> create(const std::string& library);

  Rendezvous(Rendezvous&& other) noexcept;
  ~Rendezvous();

  [[nodiscard]] const std::string& token() const { return token_; }

  // Listens on the path, which reaches into other network namespaces, and on the abstract socket of
  // the same name, which reaches past chroot and private /tmp folders. One of them is enough.
  absl::Status listen(server::Server& server) const;

  // This process's environment with the preload, the collector and `settings` added.
  [[nodiscard]] std::vector<std::string> environment(
      std::map<std::string, std::string> settings) const;

  // Processes that live on may still exec, and the loader complains if the preload has gone.
  void keep_preload() { keeps_preload_ = true; }

 private:
  Rendezvous() = default;
  [[nodiscard]] std::string socket_path() const { return folder_ + "/socket"; }
  [[nodiscard]] std::string link_path() const { return folder_ + "/libheapledger.so"; }

  std::string token_;
  std::string folder_;
  std::string preload_;
  bool keeps_preload_ = false;
};

// lib/libheapledger.so beside the folder of this executable.
absl::StatusOr<std::string> find_library();

}  // namespace heapledger::supervisor
