#include "collector/supervisor/rendezvous.h"

#include <absl/strings/str_cat.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "collector/wire/options.h"

namespace heapledger::supervisor {
namespace {

// The loader splits LD_PRELOAD at spaces and colons, and expands $LIB and its like.
bool suits_ld_preload(std::string_view path) {
  return path.find_first_of(" :$") == std::string_view::npos;
}

std::string hex(uint64_t value) { return absl::StrCat(absl::Hex(value, absl::kZeroPad16)); }

// If no folder can be made, the name still serves for the abstract socket.
std::string make_folder(const std::string& name) {
  const char* preferred = std::getenv("TMPDIR");
  for (const char* parent : {preferred != nullptr ? preferred : "", "/tmp", "/dev/shm"}) {
    std::string folder = absl::StrCat(parent, "/", name);
    if (*parent == '/' && server::fits_socket_address(folder + "/socket") &&
        suits_ld_preload(folder) && mkdir(folder.c_str(), 0700) == 0) {
      chmod(folder.c_str(), 0711);
      return folder;
    }
  }
  return "/nonexistent/" + name;
}

}  // namespace

absl::StatusOr<Rendezvous> Rendezvous::create(const std::string& library) {
  std::array<uint64_t, 3> random{};
  if (getrandom(random.data(), sizeof random, 0) != sizeof random) {
    return os::system_error("cannot make a token");
  }
  Rendezvous rendezvous;
  rendezvous.token_ = hex(random[0]) + hex(random[1]);
  rendezvous.folder_ = make_folder("heapledger-" + hex(random[2]));
  rendezvous.preload_ = suits_ld_preload(library) ? library : rendezvous.link_path();
  if (rendezvous.preload_ != library &&
      symlink(library.c_str(), rendezvous.preload_.c_str()) != 0) {
    return os::system_error("LD_PRELOAD cannot name " + library + ", and a link to it failed");
  }
  return rendezvous;
}

Rendezvous::Rendezvous(Rendezvous&& other) noexcept
    : token_(std::move(other.token_)),
      folder_(std::exchange(other.folder_, {})),
      preload_(std::move(other.preload_)),
      keeps_preload_(other.keeps_preload_) {}

Rendezvous::~Rendezvous() {
  if (folder_.empty()) return;
  if (!keeps_preload_) unlink(link_path().c_str());
  rmdir(folder_.c_str());
}

absl::Status Rendezvous::listen(server::Server& server) const {
  server::Address address;
  address.path = socket_path();
  std::array listeners = {server::Listener::open(address, 0666, /*has_token=*/true),
                          server::Listener::open_abstract(address.path)};
  if (!listeners[0].ok() && !listeners[1].ok()) return listeners[1].status();
  absl::Status status;
  for (absl::StatusOr<server::Listener>& listener : listeners) {
    if (listener.ok()) status.Update(server.listen(*std::move(listener)));
  }
  return status;
}

std::vector<std::string> Rendezvous::environment(
    std::map<std::string, std::string> settings) const {
  const char* users_preload = std::getenv("LD_PRELOAD");
  settings["LD_PRELOAD"] = users_preload == nullptr || *users_preload == '\0'
                               ? preload_
                               : absl::StrCat(preload_, ":", users_preload);
  settings[std::string(wire::kCollectorVariable)] = "unix:" + socket_path();
  settings[std::string(wire::kTokenVariable)] = token_;
  settings[std::string(wire::kSupervisedVariable)] = "1";
  settings.erase("HEAPLEDGER_OUTPUT");

  std::vector<std::string> environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    std::string_view rest = *entry;
    const std::string name(wire::take_until(rest, '='));
    if (name != "HEAPLEDGER_OUTPUT" && !settings.contains(name)) environment.emplace_back(*entry);
  }
  for (const auto& [name, value] : settings) environment.push_back(absl::StrCat(name, "=", value));
  return environment;
}

absl::StatusOr<std::string> find_library() { return os::installed_file("lib/libheapledger.so"); }

}  // namespace heapledger::supervisor
