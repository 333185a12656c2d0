#include "analysis/symbols/packages.h"

#include <absl/container/flat_hash_set.h>
#include <absl/strings/ascii.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "analysis/base/glob.h"
#include "analysis/base/text.h"
#include "collector/os/descriptor.h"
#include "collector/os/elf_facts.h"
#include "collector/wire/option_values.h"

namespace heapledger::analysis {
namespace {

namespace fs = std::filesystem;

bool is_as_recorded(const ledger::Module& module, const std::string& path) {
  const os::Descriptor file = os::open_regular_file(path);
  if (!module.build_id.empty()) {
    const std::optional<os::ElfFacts> facts = os::read_elf_facts(file.get());
    return facts && facts->build_id == module.build_id;
  }
  struct stat status {};
  return fstat(file.get(), &status) == 0 &&
         static_cast<uint64_t>(status.st_size) == module.file_bytes &&
         status.st_mtim.tv_sec * uint64_t{1'000'000'000} + status.st_mtim.tv_nsec ==
             module.modified_ns;
}

std::vector<fs::path> entries_of(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    entries.push_back(entry->path());
  }
  std::ranges::sort(entries);
  return entries;
}

// Empty if it cannot be read.
std::string text_of(const fs::path& path) {
  constexpr uintmax_t kLargestRecord = uintmax_t{256} << 20;
  std::error_code error;
  const uintmax_t bytes = fs::file_size(path, error);
  return error ? "" : os::read_start(path, std::min(bytes, kLargestRecord));
}

std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) lines.push_back(wire::take_until(text, '\n'));
  return lines;
}

// From "NAME-VERSION" or "NAME-VERSION-MORE", where the name has no dash.
Package pip_package(std::string_view stem) {
  const std::string_view name = wire::take_until(stem, '-');
  return {normal_package_name(name), std::string(wire::take_until(stem, '-'))};
}

// From "NAME-VERSION-BUILD", where only the name may have dashes.
Package conda_package(std::string_view stem) {
  stem = stem.substr(0, stem.rfind('-'));
  const size_t dash = stem.rfind('-');
  return {normal_package_name(stem.substr(0, dash)), std::string(stem.substr(dash + 1))};
}

class Finder {
 public:
  Finder(std::span<const ledger::Module* const> modules, const std::string& sysroot)
      : packages_(modules.size()) {
    for (size_t index = 0; index < modules.size(); ++index) {
      if (!modules[index]->path.starts_with('/')) continue;
      const fs::path path = fs::path(sysroot + modules[index]->path).lexically_normal();
      if (!is_as_recorded(*modules[index], path)) continue;
      wanted_[path.native()].push_back(index);
      file_names_.insert(path.filename());
      for (fs::path folder = path.parent_path(); folders_.insert(folder).second;)
        folder = folder.parent_path();
    }
  }

  // pip's records come first: conda calls a package by another name at times, and does not know
  // when pip has replaced it.
  std::vector<Package> find() && {
    for (const fs::path& folder : folders_) {
      for (const fs::path& entry : records_in(folder, folder, {".dist-info", ".egg-info"})) {
        if (wants_any_in(folder)) read_pip_record(entry);
      }
    }
    for (const fs::path& folder : folders_) {
      for (const fs::path& entry : records_in(folder / "conda-meta", folder, {".json"})) {
        if (wants_any_in(folder)) read_conda_record(folder, entry);
      }
    }
    return std::move(packages_);
  }

 private:
  [[nodiscard]] bool wants_any_in(const fs::path& folder) const {
    const std::string start = (folder / "").native();
    const auto next = wanted_.lower_bound(start);
    return next != wanted_.end() && next->first.starts_with(start);
  }

  [[nodiscard]] bool may_want(std::string_view path) const {
    const std::string_view name = base_name(path);
    return file_names_.contains(absl::string_view(name.data(), name.size()));
  }

  // First those whose name starts like a part of a wanted path, since the rest are seldom needed.
  [[nodiscard]] std::vector<fs::path> records_in(const fs::path& folder, const fs::path& of,
                                                 std::set<std::string> extensions) const {
    std::vector<fs::path> records = entries_of(folder);
    std::erase_if(records,
                  [&](const fs::path& entry) { return !extensions.contains(entry.extension()); });
    std::ranges::stable_partition(records, [&](const fs::path& entry) {
      const std::string name = entry.filename();
      const std::string part = "/" + name.substr(0, name.find('-'));
      return std::ranges::any_of(wanted_, [&](const auto& wanted) {
        return wanted.first.find(part, of.native().size()) != std::string::npos;
      });
    });
    return records;
  }

  void assign(const std::string& path, const Package& package) {
    const auto found = wanted_.find(path);
    if (found == wanted_.end()) return;
    for (const size_t index : found->second) packages_[index] = package;
    wanted_.erase(found);
  }

  void read_pip_record(const fs::path& entry) {
    const Package package = pip_package(entry.stem().native());
    const std::string folder = entry.parent_path().native() + "/";
    const std::string record = text_of(entry / "RECORD");
    if (record.empty()) return read_top_level_names(entry, package);
    for (const std::string_view line : lines_of(record)) {
      // A path, a hash and a size. The path is quoted if it has a comma.
      std::string_view path = line.substr(0, line.rfind(','));
      path = path.substr(0, path.rfind(','));
      if (path.size() > 2 && path.starts_with('"')) path = path.substr(1, path.size() - 2);
      if (!may_want(path)) continue;
      const std::string whole = cat(path.starts_with('/') ? "" : folder, path);
      assign(path.starts_with("..") ? fs::path(whole).lexically_normal().native() : whole, package);
    }
  }

  // Debian leaves the list of files out. A project's own folder has such an entry too, once it has
  // been installed for editing.
  void read_top_level_names(const fs::path& entry, const Package& package) {
    if (!entry.parent_path().native().ends_with("-packages")) return;
    std::set<std::string> names = {package.name};
    const std::string text = text_of(entry / "top_level.txt");
    for (const std::string_view line : lines_of(text))
      names.insert(normal_package_name(line.substr(0, line.find('\r'))));
    std::vector<std::string> paths;
    for (const auto& [path, indexes] : wanted_) {
      if (path.starts_with(entry.parent_path().native()) && names.contains(package_by_path(path)))
        paths.push_back(path);
    }
    for (const std::string& path : paths) assign(path, package);
  }

  // It lists each file twice, with much else, so this looks only at strings that may be a wanted
  // one.
  void read_conda_record(const fs::path& prefix, const fs::path& entry) {
    const Package package = conda_package(entry.stem().native());
    const std::string text = text_of(entry);
    for (std::string_view rest = text; !rest.empty();) {
      const std::string_view word = wire::take_until(rest, '"');
      if ((word.starts_with("lib/") || word.starts_with("bin/")) && may_want(word))
        assign(cat(prefix.native(), "/", word), package);
    }
  }

  std::vector<Package> packages_;
  std::map<std::string, std::vector<size_t>> wanted_;
  absl::flat_hash_set<std::string> file_names_;  // Of those, to pass over most of a record quickly.
  std::set<fs::path> folders_;
};

}  // namespace

bool is_interpreter(const ledger::Module& module) {
  const std::string_view name = base_name(module.path);
  return glob_match("libpython3*", name) || glob_match("python3*", name);
}

bool runs_python(const ledger::Stacks& stacks) {
  return std::ranges::any_of(stacks.modules, [](const ledger::Module& module) {
    return module.is_python() || is_interpreter(module);
  });
}

std::vector<Package> find_packages(std::span<const ledger::Module* const> modules,
                                   const std::string& sysroot) {
  return Finder(modules, sysroot).find();
}

void add_packages(std::span<const ledger::Stacks* const> all, const std::string& sysroot,
                  Names& names) {
  std::set<const ModuleNames*> seen;
  std::vector<const ledger::Module*> modules;
  std::vector<Package*> results;
  for (const ledger::Stacks* stacks : all) {
    if (!runs_python(*stacks)) continue;
    for (const ledger::Module& module : stacks->modules) {
      if (!module.path.starts_with('/')) continue;
      ModuleNames& known = names[module_key(module)];
      if (!known.package.name.empty() || !seen.insert(&known).second) continue;
      modules.push_back(&module);
      results.push_back(&known.package);
    }
  }
  std::vector<Package> found = find_packages(modules, sysroot);
  for (size_t index = 0; index < found.size(); ++index) *results[index] = std::move(found[index]);
}

std::string package_by_path(std::string_view path) {
  for (const std::string_view folder : {"/site-packages/", "/dist-packages/"}) {
    const size_t at = path.rfind(folder);
    if (at == std::string_view::npos) continue;
    path.remove_prefix(at + folder.size());
    return normal_package_name(path.substr(0, path.find_first_of("/.")));
  }
  return "";
}

std::string normal_package_name(std::string_view name) {
  std::string normal = absl::AsciiStrToLower(std::string(name));
  const size_t start = std::min(normal.find_first_not_of('_'), normal.size());
  std::ranges::replace_if(
      normal, [](char letter) { return letter == '_' || letter == '.'; }, '-');
  return normal.substr(start);
}

}  // namespace heapledger::analysis
