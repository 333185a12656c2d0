// HTTP's messages, and their form on the wire. No sockets here: the daemon bounds the size of a
// request and how slowly it may come.
#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "collector/server/client.h"

namespace heapledger::daemon {

struct HttpRequest {
  std::string method;
  std::string path;
  std::map<std::string, std::string> query;
  std::string host;
  std::string authorization;
  bool takes_gzip = false;
  std::optional<server::Client> asker{};  // Unless a token says that they may see all.
  bool is_from_group = false;             // Whose members may read every process's profile.
};

struct HttpResponse {
  int status = 200;
  std::string body;
  std::string content_type = "text/plain; charset=utf-8";
  std::map<std::string, std::string> headers{};
};

using HttpHandler = std::function<HttpResponse(const HttpRequest&)>;

// Reads up to the first empty line. A body is ignored.
absl::StatusOr<HttpRequest> parse_request(std::string_view head);

// The response says that the connection ends after it.
std::string response_bytes(HttpResponse response, const HttpRequest& request);

}  // namespace heapledger::daemon
