#include "collector/daemon/http.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <dlfcn.h>

#include "collector/os/descriptor.h"
#include "collector/os/timed_socket.h"
#include "collector/server/server.h"
#include "collector/wire/option_values.h"

namespace heapledger::daemon {
namespace {

// A browser gives the token as the password of any user.
std::string token_in(std::string_view authorization) {
  const std::string scheme =
      absl::AsciiStrToLower(std::string(wire::take_until(authorization, ' ')));
  if (scheme == "bearer") return std::string(authorization);
  std::string pair;
  if (scheme != "basic" || !absl::Base64Unescape(std::string(authorization), &pair)) return "";
  return pair.substr(pair.find(':') + 1);
}

// A web page can point a name of its own at 127.0.0.1, and so read what loopback alone protects.
bool is_name_of_loopback(std::string_view host) {
  if (host.starts_with('[')) return true;
  const std::string_view name = wire::take_until(host, ':');
  return name == "localhost" || name.find_first_not_of("0123456789.") == std::string_view::npos;
}

}  // namespace

absl::StatusOr<HttpService> HttpService::create(std::string token, HttpHandler handler) {
  const absl::StatusOr<std::string> path = os::installed_file("lib/heapledger/http.so");
  if (!path.ok()) return path.status();
  void* module = dlopen(path->c_str(), RTLD_NOW | RTLD_LOCAL);
  void* function = module == nullptr ? nullptr : dlsym(module, "heapledger_answer_http");
  if (function == nullptr)
    return absl::UnavailableError(absl::StrCat("cannot serve HTTP: ", dlerror()));
  HttpService service;
  service.token_ = std::move(token);
  service.handler_ = std::move(handler);
  service.answer_ = reinterpret_cast<decltype(answer_)>(function);
  // The library fills its static tables on first use, behind guards that ThreadSanitizer cannot
  // see.
  std::string unused;
  service.answer_(
      "GET /?a=b HTTP/1.1\r\nAccept-Encoding: gzip\r\n\r\n",
      [](const HttpRequest& /*request*/) {
        return HttpResponse{200, "ok"};
      },
      unused);
  return service;
}

void HttpService::serve(int socket, std::optional<uid_t> user) const {
  constexpr size_t kLargestHead = 16 << 10;
  std::string head;
  if (!os::receive_until(socket, "\r\n\r\n", kLargestHead,
                         os::Clock::now() + std::chrono::seconds(5), head)) {
    return;
  }
  std::string response;
  answer_(
      head,
      [&](HttpRequest request) {
        if (token_.empty()) request.user = user;
        return admit_and_answer(request);
      },
      response);
  os::send_all(socket, response, os::Clock::now() + std::chrono::seconds(30));
}

HttpResponse HttpService::admit_and_answer(const HttpRequest& request) const {
  HttpResponse response;
  // Probes carry no credentials, and learn nothing about the programs.
  const bool is_public = request.path == "/healthz";
  if (request.method != "GET" && request.method != "HEAD") {
    response = {405, "Only GET is served.\n"};
    response.headers["Allow"] = "GET, HEAD";
  } else if (!is_public && token_.empty() && !is_name_of_loopback(request.host)) {
    response = {403, "Without a token, ask for localhost or a numeric address.\n"};
  } else if (!is_public && !token_.empty() &&
             !server::is_token(token_in(request.authorization), token_)) {
    response = {401, "Give the token as a bearer token, or as the password of any user.\n"};
    response.headers["WWW-Authenticate"] = "Basic realm=\"heapledger\"";
  } else {
    response = handler_(request);
  }
  response.headers["Cache-Control"] = "no-store";
  response.headers["X-Content-Type-Options"] = "nosniff";
  return response;
}

}  // namespace heapledger::daemon
