// What the daemon shares with lib/heapledger/http.so, which parses and writes HTTP. That is a
// module because cpp-httplib brings OpenSSL, which no other command should wait for.
#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace heapledger::daemon {

struct HttpRequest {
  std::string method;
  std::string path;
  std::map<std::string, std::string> query;
  std::string host;
  std::string authorization;
  std::optional<uid_t> user{};  // The local user who asks, if no token says that they may see all.
};

struct HttpResponse {
  int status = 200;
  std::string body;
  std::string content_type = "text/plain; charset=utf-8";
  std::map<std::string, std::string> headers{};
};

using HttpHandler = std::function<HttpResponse(const HttpRequest&)>;

// Turns the bytes of a request's head into those of the response.
extern "C" [[gnu::visibility("default")]] void heapledger_answer_http(std::string_view head,
                                                                      const HttpHandler& handler,
                                                                      std::string& response);

}  // namespace heapledger::daemon
