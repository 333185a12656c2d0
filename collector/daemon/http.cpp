#include "collector/daemon/http.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <grp.h>
#include <pwd.h>

#include <algorithm>
#include <array>
#include <vector>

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

// By the user database. A recorded service that has the group only from its unit is not.
bool is_listed_in(gid_t group, uid_t user) {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> strings{};
  if (getpwuid_r(user, &entry, strings.data(), strings.size(), &found) != 0 || found == nullptr)
    return false;
  std::vector<gid_t> groups(NGROUPS_MAX);
  int count = NGROUPS_MAX;
  return getgrouplist(entry.pw_name, entry.pw_gid, groups.data(), &count) >= 0 &&
         std::count(groups.begin(), groups.begin() + count, group) != 0;
}

}  // namespace

void HttpService::serve(int socket, const server::Client& client) const {
  constexpr size_t kLargestHead = 16 << 10;
  std::string head;
  if (!os::receive_until(socket, "\r\n\r\n", kLargestHead,
                         os::Clock::now() + std::chrono::seconds(5), head)) {
    return;
  }
  absl::StatusOr<HttpRequest> request = parse_request(head);
  if (request.ok() && token_.empty()) {
    request->asker = client;
    request->is_from_group = client.uid && group_ && is_listed_in(*group_, *client.uid);
  }
  const std::string response =
      request.ok()
          ? response_bytes(admit_and_answer(*request), *request)
          : response_bytes({400, absl::StrCat("This is not an HTTP request: ",
                                              std::string(request.status().message()), ".\n")},
                           {});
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
