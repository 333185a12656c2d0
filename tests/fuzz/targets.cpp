#include "tests/fuzz/targets.h"

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "analysis/base/embedded_files.h"
#include "analysis/export/weighted_stacks.h"
#include "analysis/report/report.h"
#include "collector/ledger/item_bytes.h"
#include "collector/ledger/ledger_file.h"
#include "tests/collector/streams.h"

namespace heapledger::fuzz {
namespace {

using analysis::ScopeRules;

// In an input that is not a whole file, what follows this is the names attachment.
constexpr std::string_view kBeforeNames = "<names>";

void require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "does not hold: %s\n", what);
  std::abort();
}

ledger::Ledger example_ledger() {
  test::Stream stream;
  stream.start(1).add(
      wire::Module{"/lib/libhwloc.so.15", "libhwloc.so.15", "other"}, wire::Location{2, 0x200},
      wire::Node{1, 2}, wire::Site{2, wire::Entry::kNew, 1, wire::kMallocHeap},
      wire::Site{2, wire::Entry::kMmap, 0, wire::kMmapHeap},
      wire::Heap{.number = 3, .name = "pool", .within = wire::kMmapHeap},
      wire::Site{2, wire::Entry::kPool, 0, 3}, wire::ModeSet{0, wire::Mode::kSample, 512});
  for (uint64_t tick = 1; tick <= 9; ++tick) {
    stream.add(wire::Counter{2, {tick * 9, tick}, {tick * 8, tick}}, wire::Uncertainty{2, 1, 1},
               wire::Peak{wire::kMallocHeap, {tick * 9, tick}}, wire::Tick{tick * 100'000, 4096});
  }
  stream.add(wire::Mark{900'000, "warm"}, wire::Resident{3, 4096},
             wire::Mark{900'000, wire::kShortageMark},
             wire::Shortage{1, 2, 900'000, 4096, {2, wire::Entry::kDriver, 0, 3}});
  wire::Finding finding;
  finding.number = 1;
  finding.kind = wire::FindingKind::kOverflow;
  finding.has_block = true;
  finding.allocated = {2, wire::Entry::kMalloc, 0, wire::kMallocHeap};
  finding.damaged_bytes = "abc";
  stream.add(wire::Classes{2, {72, 9}, {}, {}, {}}, wire::Scan{7}, wire::Memory{4, 3, 2, 1},
             finding, wire::Victim{1, -64, 8, 1}, wire::Note{wire::NoteKind::kBlindSpot, "note"},
             wire::End{wire::Ending::kExit, 3, "", true});
  ledger::Ledger ledger = ledger::ledger_from_bytes(ledger::as_text(stream.take())).value();
  analysis::ModuleNames names;
  names.strings = {"", "_ZN2ov4Core4loadEv", "src/core.cpp", "hwloc"};
  names.embedded = {{3, 0}};
  names.addresses = {{.offset = 0x100, .embedded_scope = 3, .calls = {{1, 2, 7}, {1, 2, 9}}}};
  analysis::store_names({{analysis::module_key(ledger.processes[0].modules[1]), names}}, ledger);
  return ledger;
}

void write_reports(ledger::Ledger& ledger, const ScopeRules& rules,
                   const analysis::ProfileOptions& options) {
  const analysis::Profile profile(ledger, analysis::load_names(ledger), rules, options);
  const analysis::View view;
  const analysis::Report report(profile, view, {true, true, true, {}});
  analysis::Output out;
  analysis::Page page(out, /*colour=*/false);
  write_text(report, page);
  write_json(report, out);
  require(out.text().find('\x1b') == std::string::npos, "a report has no escape sequence");
}

// No mutation would get past them otherwise.
std::string with_right_checksums(std::string file) {
  wire::ChunkHeader header;
  for (size_t at = sizeof(wire::Preamble); at + sizeof header <= file.size();
       at += sizeof header + header.stored_bytes) {
    std::memcpy(static_cast<void*>(&header), &file[at], sizeof header);
    header.checksum = wire::chunk_checksum(header, ledger::as_bytes(std::string_view(file).substr(
                                                       at + sizeof header, header.stored_bytes)));
    std::memcpy(&file[at], &header, sizeof header);
  }
  return file;
}

absl::StatusOr<ledger::Ledger> decode_input(std::string_view input) {
  if (input.starts_with(wire::kMagic.front())) {
    return ledger::ledger_from_bytes(with_right_checksums(std::string(input)));
  }
  const size_t split = input.find(kBeforeNames);
  std::string file(ledger::as_text(test::Stream().take()));
  file += ledger::as_text(
      ledger::make_chunk(1, ledger::as_bytes(input.substr(0, split)), wire::Codec::kNone));
  absl::StatusOr<ledger::Ledger> ledger = ledger::ledger_from_bytes(file);
  if (ledger.ok() && split != std::string_view::npos) {
    ledger->attachments.push_back(
        {"names", std::string(input.substr(split + kBeforeNames.size()))});
  }
  return ledger;
}

bool run_decoder(std::string_view input) {
  absl::StatusOr<ledger::Ledger> ledger = decode_input(input);
  if (!ledger.ok()) return false;
  const absl::StatusOr<ledger::Ledger> again = ledger::ledger_from_bytes(ledger_to_bytes(*ledger));
  require(again.ok() && again->processes.size() == ledger->processes.size(),
          "what was read can be stored");
  for (size_t index = 0; index < again->processes.size(); ++index) {
    const ledger::Process& process = ledger->processes[index];
    const ledger::Process& copy = again->processes[index];
    require(std::ranges::equal(process.sites, copy.sites, {}, &ledger::Site::outstanding,
                               &ledger::Site::outstanding),
            "storing keeps what is outstanding");
  }
  write_reports(*ledger, ScopeRules::builtin(), {});
  return true;
}

std::vector<std::string> decoder_seeds() {
  const ledger::Ledger ledger = example_ledger();
  std::string plain;
  std::string records;
  ledger::ChunkWriter writer(wire::Codec::kNone, [&](std::span<const uint8_t> chunk) {
    plain += ledger::as_text(chunk);
    if (chunk.size() > sizeof(wire::ChunkHeader) &&
        chunk[sizeof(wire::ChunkHeader)] == static_cast<uint8_t>(wire::RecordType::kProcess)) {
      records = ledger::as_text(chunk.subspan(sizeof(wire::ChunkHeader)));
    }
  });
  encode_ledger(ledger, writer);
  return {plain, ledger_to_bytes(ledger), records,
          records + std::string(kBeforeNames) + ledger.attachments[0].bytes};
}

bool run_scope_rules(std::string_view input) {
  static ledger::Ledger ledger = example_ledger();
  ScopeRules rules;
  if (!rules.add(input, "input").ok()) return false;
  write_reports(ledger, rules, {});
  return true;
}

// The built-in rules, section by section.
std::vector<std::string> scope_seeds() {
  std::vector<std::string> sections;
  for (std::string_view rest = analysis::builtin_scopes_text(); !rest.empty();) {
    sections.emplace_back(rest.substr(0, rest.find("\n[", 1)));
    rest.remove_prefix(sections.back().size());
  }
  return sections;
}

bool run_suppressions(std::string_view input) {
  static ledger::Ledger ledger = example_ledger();
  analysis::ProfileOptions options;
  if (!analysis::parse_suppressions(input, "input", options.suppressions).ok()) return false;
  write_reports(ledger, ScopeRules::builtin(), options);
  return true;
}

std::vector<std::string> suppression_seeds() {
  return {
      "# a comment\nleak:^ov::*load$\r\nleak:libhwloc\nscope:hw*\n",
      "{\n name\n Memcheck:Leak\n match-leak-kinds: definite,possible\n fun:_Znwm\n ...\n"
      " obj:*libhwloc*\n src:core.cpp:7\n}\n",
      "{\n a\n Memcheck:Param\n write(buf)\n fun:write\n}\n{\n b\n Memcheck:Free\n fun:fr?e\n}\n"};
}

}  // namespace

const std::array<Target, 3> targets = {{{"decoder", run_decoder, decoder_seeds},
                                        {"scopes", run_scope_rules, scope_seeds},
                                        {"suppressions", run_suppressions, suppression_seeds}}};

}  // namespace heapledger::fuzz
