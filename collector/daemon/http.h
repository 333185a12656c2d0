#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "collector/daemon/http_message.h"

namespace heapledger::daemon {

// Answers one request on each connection, to those who may ask.
class HttpService {
 public:
  // Loads the module. An empty token admits everyone who can connect.
  static absl::StatusOr<HttpService> create(std::string token, HttpHandler handler);

  // Blocks for a bounded time. Any thread may call this.
  void serve(int socket, std::optional<uid_t> user) const;

 private:
  HttpService() = default;
  [[nodiscard]] HttpResponse admit_and_answer(const HttpRequest& request) const;

  std::string token_;
  HttpHandler handler_;
  decltype(&heapledger_answer_http) answer_ = nullptr;
};

}  // namespace heapledger::daemon
