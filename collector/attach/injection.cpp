#include "collector/attach/injection.h"

#include <absl/strings/str_cat.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <thread>

#include "collector/attach/filters.h"
#include "collector/attach/safe_thread.h"
#include "collector/attach/script.h"
#include "collector/ledger/item_bytes.h"

namespace heapledger::attach {
namespace {

using Word = Script::Word;
constexpr uint64_t kNoDescriptor = UINT64_MAX;
constexpr size_t kLongestError = 256;

// The work of one invitation. Every call that the target makes for it is in one script, which ends
// by closing what it has opened. We only watch, and fill in what it cannot get for itself.
class Injection {
 public:
  Injection(const Target& target, Code& code, const Terms& terms)
      : target_(target), code_(code), terms_(terms) {}

  absl::StatusOr<Accepted> run() {
    accepted_.library = code_.library();
    absl::Status status = prepare();
    if (status.ok()) status = has_keeper_ ? run_on_new_thread() : run_on_borrowed_thread();
    if (absl::IsUnavailable(status)) return target_.refusal("it has ended");
    if (status.ok()) status = wait_for_acceptance();
    if (!status.ok()) return status;
    return std::move(accepted_);
  }

 private:
  absl::Status prepare() {
    const bool loads = code_.library() == Code::Library::kAbsent;
    if (loads) {
      const absl::StatusOr<std::string> path = os::installed_file("lib/libheapledger.so");
      if (!path.ok()) return path.status();
      library_image_ = os::read_start(*path, size_t{64} << 20);
    }
    // Another thread may hold the loader's lock, and wait for one that the borrowed thread holds.
    has_keeper_ = code_.library() != Code::Library::kPreloaded && target_.threads().size() > 1 &&
                  code_.in_libc("pthread_create") != 0;
    write_script();
    return absl::OkStatus();
  }

  // Through syscall(), since close() is a point of cancellation.
  void write_script() {
    Script& script = script_;
    const Word system_call = script.word(code_.in_libc("syscall"));
    const auto call = [&](long number, auto... argument) {
      return script.call(system_call, {script.word(number), argument...});
    };
    sockets_ = script.word(kNoDescriptor);
    Word function = script.word(code_.in_library(wire::kAttachFunction));
    if (!library_image_.empty())
      file_ = call(SYS_memfd_create, script.pointer_to(script.text("libheapledger.so")),
                   script.word(MFD_CLOEXEC));
    call(SYS_socketpair, script.word(AF_UNIX), script.word(SOCK_STREAM | SOCK_CLOEXEC),
         script.word(0), script.pointer_to(sockets_));
    call(SYS_close, Word{sockets_.offset + sizeof(int)});
    if (file_) function = add_loading();
    script.call(function, {script.pointer_to(sockets_), script.word(has_keeper_ ? 1 : 0)});
    call(SYS_close, sockets_);
    if (file_) call(SYS_close, *file_);
  }

  // Before glibc 2.34 a program may lack libdl, and libc has functions of its own.
  Word add_loading() {
    Script& script = script_;
    const bool is_old = code_.in_libc("__libc_dlopen_mode") != 0 && code_.in_libc("dlopen") == 0;
    constexpr uint64_t kAsByDlopen = 0x80000000;
    const Word handle =
        script.call(script.word(code_.in_libc(is_old ? "__libc_dlopen_mode" : "dlopen")),
                    {script.pointer_to(script.text(wire::kAttachedLibraryPath)),
                     script.word(RTLD_NOW | (is_old ? kAsByDlopen : 0))});
    const Word error = script.call(script.word(code_.in_libc("dlerror")), {});
    error_text_ = script.room(kLongestError);
    script.call(script.word(code_.in_libc("snprintf")),
                {script.pointer_to(error_text_), script.word(kLongestError),
                 script.pointer_to(script.text("%s")), error},
                error);
    script.call(script.word(code_.in_libc("dlerror")), {});  // Frees the text.
    function_ =
        script.call(script.word(code_.in_libc(is_old ? "__libc_dlsym" : "dlsym")),
                    {handle, script.pointer_to(script.text(wire::kAttachFunction))}, handle);
    return function_;
  }

  absl::StatusOr<Tracee> borrow_thread() {
    absl::StatusOr<Tracee> tracee = stop_safe_thread(target_, code_);
    const absl::Status status =
        tracee.ok() ? check_filters(target_, *tracee, terms_.trusts_seccomp) : tracee.status();
    if (!status.ok()) return status;
    return tracee;
  }

  void note_pause(const Tracee& tracee) {
    accepted_.pause = std::chrono::duration_cast<std::chrono::microseconds>(os::Clock::now() -
                                                                            tracee.stopped_since());
  }

  absl::Status run_on_borrowed_thread() {
    absl::StatusOr<Tracee> tracee = borrow_thread();
    absl::Status status = tracee.ok() ? script_.start(target_, code_, *tracee) : tracee.status();
    if (!status.ok()) return status;
    status = serve_script(*tracee);
    if (!tracee->is_lost()) status.Update(script_.finish(target_, *tracee));
    note_pause(*tracee);
    return !status.ok() || is_loaded() ? status : failure_to_load();
  }

  // Its routine is a system call that does nothing, after which it is borrowed in turn.
  absl::StatusOr<Tracee> start_thread() {
    Script starter;
    const Word attributes = starter.pointer_to(starter.room(sizeof(pthread_attr_t)));
    const auto function = [&](std::string_view name) { return starter.word(code_.in_libc(name)); };
    starter.call(function("pthread_attr_init"), {attributes});
    starter.call(function("pthread_attr_setdetachstate"),
                 {attributes, starter.word(PTHREAD_CREATE_DETACHED)});
    starter.call(function("pthread_create"),
                 {starter.pointer_to(starter.word(0)), attributes, function("getppid")});
    absl::StatusOr<Tracee> borrowed = borrow_thread();
    absl::Status status =
        borrowed.ok() ? starter.start(target_, code_, *borrowed) : borrowed.status();
    if (!status.ok()) return status;
    borrowed->watch_for_new_thread();
    if (status = starter.finish(target_, *borrowed); !status.ok()) return status;
    note_pause(*borrowed);
    return borrowed->take_new_thread();
  }

  absl::Status run_on_new_thread() {
    absl::StatusOr<Tracee> keeper = start_thread();
    if (!keeper.ok()) return keeper.status();
    for (bool has_called = false, has_returned = false; !has_returned;) {
      if (const auto place = keeper->run_to_call(); !place.ok()) return place.status();
      has_returned =
          std::exchange(has_called, machine::call_in(keeper->registers()).number == SYS_getppid);
    }
    absl::Status status = script_.start(target_, code_, *keeper);
    if (status.ok()) status = serve_script(*keeper);
    while (status.ok() && !is_loaded())
      status = script_.is_returning(*keeper) ? failure_to_load() : keeper->run_to_call().status();
    return status;
  }

  [[nodiscard]] bool is_loaded() const {
    return !file_ || target_.value_at<uint64_t>(script_.address_of(function_)) != 0;
  }

  // Returns when it needs nothing more.
  absl::Status serve_script(Tracee& tracee) {
    absl::Status status;
    for (machine::SystemCall call; status.ok() && !(accepted_.leash && library_image_.empty()) &&
                                   !script_.is_returning(tracee);) {
      const absl::StatusOr<Tracee::Place> place = tracee.run_to_call();
      if (!place.ok()) return place.status();
      if (*place == Tracee::Place::kEntry) call = machine::call_in(tracee.registers());
      if (*place == Tracee::Place::kExit) status = after_call(tracee, call);
    }
    return status;
  }

  absl::Status after_call(Tracee& tracee, const machine::SystemCall& call) {
    const long result = machine::result_in(tracee.registers());
    if ((call.number == SYS_memfd_create || call.number == SYS_socketpair) && result < 0) {
      return target_.refusal(
          absl::StrCat(call.number == SYS_socketpair ? "socketpair" : "memfd_create",
                       " fails in it: ", std::strerror(static_cast<int>(-result)),
                       result == -EMFILE ? "; raise its ulimit -n with prlimit"
                                         : "; a seccomp filter or a security module may forbid it, "
                                           "so start it with the preload instead"));
    }
    if (call.number == SYS_socketpair) return send_invitation();
    return file_ && opens_library(call) ? hand_over_library(tracee) : absl::OkStatus();
  }

  [[nodiscard]] bool opens_library(const machine::SystemCall& call) const {
    uint64_t path = call.number == SYS_openat ? call.arguments[1] : 0;
#ifdef SYS_open
    if (call.number == SYS_open) path = call.arguments[0];
#endif
    const auto letters =
        target_.value_at<std::array<char, wire::kAttachedLibraryPath.size()>>(path);
    return std::ranges::equal(letters, wire::kAttachedLibraryPath);
  }

  // In place of the failure to open it. The loader will close it, and the script must not.
  absl::Status hand_over_library(Tracee& tracee) {
    const int number = target_.value_at<int>(script_.address_of(*file_));
    const absl::StatusOr<os::Descriptor> file = target_.copy_descriptor(number);
    if (!file.ok()) return file.status();
    machine::Registers registers = tracee.registers();
    machine::set_result(registers, number);
    if (pwrite(file->get(), library_image_.data(), library_image_.size(), 0) !=
            std::ssize(library_image_) ||
        !target_.write(script_.address_of(*file_),
                       std::bit_cast<std::array<uint8_t, 8>>(kNoDescriptor)) ||
        !tracee.set_registers(registers)) {
      return target_.refusal(
          absl::StrCat("the library cannot be copied into it: ", std::strerror(errno)));
    }
    library_image_.clear();
    return absl::OkStatus();
  }

  [[nodiscard]] absl::Status failure_to_load() const {
    auto text = target_.value_at<std::array<char, kLongestError>>(script_.address_of(error_text_));
    text.back() = '\0';
    return target_.refusal(absl::StrCat("it cannot load libheapledger.so",
                                        text[0] != '\0' ? ": " : "", text.data(),
                                        "; start it with the preload instead"));
  }

  absl::Status send_invitation() {
    absl::StatusOr<os::Descriptor> socket =
        target_.copy_descriptor(target_.value_at<int>(script_.address_of(sockets_) + sizeof(int)));
    if (!socket.ok()) return socket.status();
    accepted_.stream = *std::move(socket);
    std::array<int, 2> leash = {-1, -1};
    socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, leash.data());
    accepted_.leash.reset(leash[0]);
    const auto open_entry = [&](const char* name) {
      return os::Descriptor(open(target_.path(name).c_str(), O_RDONLY | O_CLOEXEC));
    };
    const std::array owned = {os::Descriptor(leash[1]), open_entry("/stat"), open_entry("/maps"),
                              open_entry("/statm")};
    std::vector<int> enclosed = {owned[0].get(), owned[1].get(), owned[2].get(), owned[3].get()};
    if (terms_.stream >= 0) enclosed.push_back(terms_.stream);
    std::string bytes;
    ledger::append_item(bytes, terms_.invitation);
    if (bytes.size() > wire::kLongestInvitation)
      return absl::InvalidArgumentError("the settings for the process are longer than 16 KiB");
    return os::send_with_descriptors(accepted_.stream.get(), bytes, enclosed)
               ? absl::OkStatus()
               : os::system_error("cannot send the process its settings");
  }

  absl::Status wait_for_acceptance() {
    std::array<uint8_t, 1024> bytes{};
    if (!os::wait_for_events(accepted_.leash.get(), POLLIN,
                             os::Clock::now() + std::chrono::seconds(20)))
      return target_.refusal(
          "it has not answered in 20 s; a thread of it may be stuck in the loader");
    std::span<const uint8_t> rest(
        bytes.data(),
        std::max<ssize_t>(recv(accepted_.leash.get(), bytes.data(), bytes.size(), 0), 0));
    wire::Acceptance acceptance;
    if (rest.empty() || !wire::decode(rest, acceptance)) {
      if (target_.has_ended()) return target_.refusal("it has ended");
      // Or what an earlier attach left unfinished was in the way.
      acceptance.refusal = "it could not take our descriptors; raise its ulimit -n with prlimit";
      acceptance.may_be_retried = true;
    }
    if (acceptance.refusal.empty()) return absl::OkStatus();
    const absl::Status refusal = target_.refusal(std::string(acceptance.refusal));
    return acceptance.may_be_retried ? absl::AbortedError(refusal.message()) : refusal;
  }

  const Target& target_;
  Code& code_;
  const Terms& terms_;
  std::string library_image_;  // Empty if the process has it.
  bool has_keeper_ = false;
  Script script_;
  Word sockets_;  // Two ints, of which the second is ours.
  std::optional<Word> file_;
  Word error_text_;
  Word function_;
  Accepted accepted_;
};

}  // namespace

absl::StatusOr<Accepted> invite(const Target& target, const Terms& terms) {
  // An earlier recording may take a moment to notice that it is over.
  constexpr int kMostTries = 8;
  if (absl::Status status = check_kind_of_filters(target, terms.trusts_seccomp); !status.ok())
    return status;
  for (int tries = 1;; ++tries) {
    const absl::StatusOr<std::unique_ptr<Code>> code = read_code_when_loaded(target);
    if (!code.ok()) return code.status();
    absl::StatusOr<Accepted> accepted = Injection(target, **code, terms).run();
    if (!absl::IsAborted(accepted.status()) || tries == kMostTries) return accepted;
    std::this_thread::sleep_for(std::chrono::milliseconds(50 * tries));
  }
}

absl::StatusOr<Prospect> rehearse(const Target& target, bool trusts_seccomp) {
  if (absl::Status status = check_kind_of_filters(target, trusts_seccomp); !status.ok())
    return status;
  const absl::StatusOr<std::unique_ptr<Code>> code = read_code_when_loaded(target);
  if (!code.ok()) return code.status();
  const absl::StatusOr<Tracee> tracee = stop_safe_thread(target, **code);
  const absl::Status status =
      tracee.ok() ? check_filters(target, *tracee, trusts_seccomp) : tracee.status();
  if (!status.ok()) return status;
  return Prospect{(*code)->library(), (*code)->executable_has_malloc()};
}

}  // namespace heapledger::attach
