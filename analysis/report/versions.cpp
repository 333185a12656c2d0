#include "analysis/report/versions.h"

#include <elf.h>

#include <algorithm>

#include "analysis/base/text.h"

namespace heapledger::analysis {
namespace {

BlamedLibrary library_at(const Frame& frame, const Scopes& scopes) {
  const CodeModule& module = *frame.module;
  const ModuleNames& names = *module.names;
  BlamedLibrary library = {scopes[frame.scope].name, "", "", hex_bytes(module.file->build_id)};
  if (!frame.is_python()) library.file = base_name(module.file->path);
  for (const EmbeddedName& embedded : names.embedded) {
    if (names.strings[embedded.scope] == library.name)
      library.version = names.strings[embedded.version];
  }
  if (frame.scope != module.scope) return library;
  for (const std::string& version : {names.package.version, names.strings[names.version],
                                     library_version(module.file->soname, module.file->path)}) {
    if (library.version.empty()) library.version = version;
  }
  return library;
}

void add_libraries_on(const ProcessProfile& process, uint32_t node,
                      std::vector<BlamedLibrary>& libraries) {
  ScopeId last = kUnknownScope;
  for (const Frame* frame : process.stack(node)) {
    if (frame->role != FrameRole::kOwner || std::exchange(last, frame->scope) == frame->scope)
      continue;
    if (frame->scope == kAppScope) return;
    BlamedLibrary library = library_at(*frame, process.scope_table());
    const auto is_same = [&](const BlamedLibrary& other) { return other.text() == library.text(); };
    if (std::ranges::none_of(libraries, is_same)) libraries.push_back(std::move(library));
  }
}

}  // namespace

std::string BlamedLibrary::text() const {
  const std::string build = cat(file, file.empty() || build_id.empty() ? "" : ", build ", build_id);
  return cat(name, version.empty() ? "" : " ", version, build.empty() ? "" : " (" + build + ")");
}

std::vector<BlamedLibrary> blamed_libraries(const Summary& summary) {
  constexpr size_t kMostCauses = 20;
  constexpr size_t kMostKept = 2;
  std::vector<BlamedLibrary> libraries;
  for (const FindingGroup& group : summary.findings) {
    const wire::Finding& facts = group.finding->record->facts;
    for (const uint32_t node : {facts.accessed_stack, facts.allocated.stack, facts.freed_stack})
      add_libraries_on(*group.process, node, libraries);
  }
  size_t count = 0;
  for (const Cause& cause : summary.causes) {
    const bool is_wrong = cause.concern <= Concern::kLost;
    const bool is_all_well =
        summary.findings.empty() && summary.causes.front().concern > Concern::kLost;
    if (count++ == (is_wrong ? kMostCauses : kMostKept) || (!is_wrong && !is_all_well)) break;
    add_libraries_on(*cause.process, cause.site->where.stack, libraries);
  }
  return libraries;
}

std::string Platform::text() const {
  return cat(architecture, architecture.empty() ? "" : ", ",
             glibc.empty() ? "" : "glibc " + glibc + ", ", "heapledger ", heapledger);
}

Platform platform_of(const Profile& profile) {
  if (profile.processes().empty()) return {"", "", HEAPLEDGER_VERSION};
  const ledger::Process& first = profile.ledger().processes.front();
  return {first.elf_machine == EM_X86_64    ? "x86_64"
          : first.elf_machine == EM_AARCH64 ? "aarch64"
                                            : "",
          first.glibc_version, HEAPLEDGER_VERSION};
}

std::string versions_sentence(const Profile& profile, const Summary& summary) {
  std::vector<std::string> texts;
  for (const BlamedLibrary& library : blamed_libraries(summary)) texts.push_back(library.text());
  return cat("Versions: ", first_few(texts, 6), texts.empty() ? "" : "; ",
             platform_of(profile).text(), ".");
}

}  // namespace heapledger::analysis
