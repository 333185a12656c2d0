#include "analysis/live/name_reader.h"

#include <unistd.h>

#include <deque>
#include <map>

#include "analysis/symbols/packages.h"
#include "collector/ledger/item_bytes.h"

// A confined process cannot reach debuginfod, and only reading the module tells what to ask for. So
// it may answer with wishes instead of names, which the next one fetches before it is confined.
namespace heapledger::analysis {
namespace {

struct Wish {
  std::string_view build_id;
  bool is_code = false;

  static bool fields(auto& self, auto&& visit) { return visit(self.build_id, self.is_code); }
};

struct NameQuestion {
  wire::Module module;
  std::string_view offsets;  // A run of numbers.
  bool wants_lines = false;
  std::string_view known_names;
  bool may_wish = false;
  std::string_view wishes;        // A run of those of earlier rounds.
  std::string_view unpackaged{};  // A run of modules. If there are any, they alone are asked about.

  static bool fields(auto& self, auto&& visit) {
    return visit(self.module, self.offsets, self.wants_lines, self.known_names, self.may_wish,
                 self.wishes, self.unpackaged);
  }
};

struct PackageAnswer {
  std::string_view name;
  std::string_view version;

  static bool fields(auto& self, auto&& visit) { return visit(self.name, self.version); }
};

struct NameAnswer {
  std::string_view names;
  std::string_view wishes;

  static bool fields(auto& self, auto&& visit) { return visit(self.names, self.wishes); }
};

// Up to the first that cannot be read.
template <class Item>
std::vector<Item> items_in(std::string_view bytes) {
  std::vector<Item> items;
  std::span rest = ledger::as_bytes(bytes);
  for (Item item{}; !rest.empty() && wire::decode(rest, item);) items.push_back(item);
  return items;
}

template <class Item>
std::string item_as_bytes(const Item& item) {
  std::string bytes;
  ledger::append_item(bytes, item);
  return bytes;
}

wire::Module as_sent(const ledger::Module& module) {
  return {module.path, module.soname,     module.build_id,
          module.role, module.file_bytes, module.modified_ns};
}

ledger::Module as_received(const wire::Module& sent) {
  return {std::string(sent.path), std::string(sent.soname), std::string(sent.build_id), sent.role,
          sent.file_bytes,        sent.modified_ns};
}

std::string answer_about_packages(const SymbolOptions& options, std::string_view unpackaged) {
  std::deque<ledger::Module> modules;
  std::vector<const ledger::Module*> asked;
  for (const wire::Module& sent : items_in<wire::Module>(unpackaged))
    asked.push_back(&modules.emplace_back(as_received(sent)));
  std::string answer;
  for (const Package& package : find_packages(asked, options.search.sysroot))
    ledger::append_item(answer, PackageAnswer{package.name, package.version});
  return answer;
}

std::string answer_confined(SymbolOptions options, const NameQuestion& question,
                            os::Descriptor file) {
  std::map<std::pair<std::string_view, BuildPart>, os::Descriptor> fetched;
  for (const Wish& wish : items_in<Wish>(question.wishes)) {
    const BuildPart part = wish.is_code ? BuildPart::kCode : BuildPart::kDebug;
    fetched[{wish.build_id, part}] = fetch_from_debuginfod(wish.build_id, part);
  }
  std::string wishes;
  options.search.fetch = [&](std::string_view build_id, BuildPart part) {
    const auto found = fetched.find({build_id, part});
    if (found != fetched.end()) return os::Descriptor(dup(found->second.get()));
    ledger::append_item(wishes, Wish{build_id, part == BuildPart::kCode});
    return os::Descriptor();
  };
  options.open_kept_binary = [&](const ledger::Module& /*module*/) { return dup(file.get()); };
  options.show_progress = false;

  std::vector<std::string> folders = options.search.debug_dirs;
  folders.insert(folders.end(), {"/usr", "/lib", "/lib64", options.search.sysroot});
  os::confine_to(folders);
  const ledger::Module module = as_received(question.module);
  const ModuleRequest request = {&module, items_in<uint64_t>(question.offsets),
                                 question.wants_lines};
  if (question.may_wish) {
    open_binary(module, os::Descriptor(dup(file.get())), options.search, request.purpose());
    if (!wishes.empty()) return item_as_bytes(NameAnswer{"", wishes});
  }
  Names names = names_from_bytes(question.known_names).value_or(Names());
  std::vector<std::string> warnings;
  complete_names({{module_key(module), request}}, options, names, warnings);
  return item_as_bytes(NameAnswer{names_to_bytes(names), ""});
}

}  // namespace

absl::StatusOr<NameReader> NameReader::start(const SymbolOptions& options) {
  absl::StatusOr<std::unique_ptr<os::Sandbox>> sandbox =
      os::Sandbox::start([&](std::string_view job, os::Descriptor file) {
        const std::vector<NameQuestion> asked = items_in<NameQuestion>(job);
        if (asked.empty()) return std::string();
        return asked[0].unpackaged.empty() ? answer_confined(options, asked[0], std::move(file))
                                           : answer_about_packages(options, asked[0].unpackaged);
      });
  if (!sandbox.ok()) return sandbox.status();
  return NameReader(*std::move(sandbox));
}

absl::StatusOr<ModuleNames> NameReader::read(const ModuleRequest& request, const ModuleNames& known,
                                             const os::Descriptor& file) const {
  const ledger::Module& module = *request.module;
  const std::string key = module_key(module);
  const std::string known_names = names_to_bytes({{key, known}});
  std::string offsets;
  for (const uint64_t offset : request.offsets) ledger::append_item(offsets, offset);

  // The first round wishes for the module's own files, and the second for their supplement. The
  // last makes do with this host's.
  constexpr int kMostRounds = 3;
  int rounds_left = is_debuginfod_configured() ? kMostRounds : 0;
  for (std::string wishes;; --rounds_left) {
    const bool may_wish = rounds_left > 0;
    const NameQuestion question = {
        as_sent(module), offsets,  request.wants_lines,
        known_names,     may_wish, may_wish ? std::string_view(wishes) : ""};
    const absl::StatusOr<std::string> bytes = sandbox_->run(item_as_bytes(question), file);
    const std::vector<NameAnswer> answers =
        bytes.ok() ? items_in<NameAnswer>(*bytes) : std::vector<NameAnswer>();
    const NameAnswer answer = answers.empty() ? NameAnswer() : answers.front();
    if (std::optional<Names> names = names_from_bytes(answer.names))
      return std::move((*names)[key]);
    if (!may_wish)
      return bytes.ok() ? absl::DataLossError("its reader gave no names") : bytes.status();
    if (answer.wishes.empty()) rounds_left = 0;
    wishes += answer.wishes;
  }
}

std::vector<Package> NameReader::read_packages(
    std::span<const ledger::Module* const> modules) const {
  if (modules.empty()) return {};
  std::string unpackaged;
  for (const ledger::Module* module : modules) ledger::append_item(unpackaged, as_sent(*module));
  NameQuestion question;
  question.unpackaged = unpackaged;
  const std::string bytes = sandbox_->run(item_as_bytes(question), {}).value_or("");
  std::vector<Package> packages;
  for (const PackageAnswer& answer : items_in<PackageAnswer>(bytes))
    packages.push_back({std::string(answer.name), std::string(answer.version)});
  return packages.size() == modules.size() ? packages : std::vector<Package>();
}

}  // namespace heapledger::analysis
