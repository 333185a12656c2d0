#pragma once

#include <string>
#include <utility>

#include "collector/daemon/http_message.h"

namespace heapledger::daemon {

// Answers one request on each connection, to those who may ask.
class HttpService {
 public:
  // An empty token admits everyone who can connect.
  HttpService(std::string token, std::optional<gid_t> group, HttpHandler handler)
      : token_(std::move(token)), group_(group), handler_(std::move(handler)) {}

  // Blocks for a bounded time. Any thread may call this.
  void serve(int socket, const server::Client& client) const;

 private:
  [[nodiscard]] HttpResponse admit_and_answer(const HttpRequest& request) const;

  std::string token_;
  std::optional<gid_t> group_;
  HttpHandler handler_;
};

}  // namespace heapledger::daemon
