#include "collector/ledger/process_encoder.h"

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "collector/ledger/limits.h"
#include "collector/ledger/stored_records.h"

namespace heapledger::ledger {
namespace {

template <class T>
std::span<const T> without_placeholder(const std::vector<T>& table) {
  return std::span(table).subspan(1);
}

std::string_view clipped(std::string_view text) { return text.substr(0, kMaxTextBytes); }

void encode_identity(const Process& process, ChunkWriter& writer) {
  std::string command;
  for (const std::string& argument : process.command) command.append(argument).push_back('\0');
  constexpr size_t kMaxCommandBytes = wire::kMaxChunkBytes - 2 * kMaxTextBytes;
  writer.add(wire::Process{process.pid, process.parent_pid, process.forked_from,
                           process.start_unix_us, process.mode, process.max_frames,
                           process.elf_machine, process.allocator,
                           std::string_view(command).substr(0, kMaxCommandBytes)});
}

void encode_tables(const Process& process, ChunkWriter& writer) {
  for (const Module& module : without_placeholder(process.modules)) {
    writer.add(wire::Module{module.path, module.soname, module.build_id, module.role,
                            module.file_bytes, module.modified_ns});
  }
  for (const wire::Location& location : without_placeholder(process.locations)) {
    writer.add(location);
  }
  for (uint32_t number = 1; number < process.nodes.size(); ++number) {
    const Node& node = process.nodes[number];
    writer.add(wire::Node{node.caller == 0 ? 0 : number - node.caller, node.location});
  }
  for (const Site& site : without_placeholder(process.sites)) writer.add(site.where);
}

// Only outstanding amounts have a history, so every counter carries the final allocated amount.
void encode_moments(const Process& process, ChunkWriter& writer) {
  if (process.moments.empty()) return;
  struct Change {
    uint32_t site;
    uint32_t sample;
  };
  std::vector<std::vector<Change>> changes(process.moments.size());
  for (uint32_t number = 1; number < process.sites.size(); ++number) {
    const Site& site = process.sites[number];
    for (uint32_t i = 0; i < site.timeline.size(); ++i) {
      changes[site.timeline[i].moment].push_back({number, i});
    }
    if (site.timeline.empty() && site.allocated != Amount{}) changes.back().push_back({number, 0});
  }
  for (size_t i = 0; i < changes.size(); ++i) {
    for (const Change& change : changes[i]) {
      const Site& site = process.sites[change.site];
      const Amount& held =
          site.timeline.empty() ? site.outstanding : site.timeline[change.sample].outstanding;
      // The maximum matters only if the process has taken an allocation back since.
      const Amount allocated{std::max(site.allocated.bytes, held.bytes),
                             std::max(site.allocated.blocks, held.blocks)};
      writer.add(wire::Counter{change.site, allocated, held});
    }
    for (const Change& change : changes[i]) {
      const Site& site = process.sites[change.site];
      const float error = change.sample + 1 >= site.timeline.size()
                              ? site.outstanding_error
                              : site.timeline[change.sample].error;
      if (site.allocated_error == 0 && error == 0) continue;
      writer.add(wire::Uncertainty{change.site, static_cast<uint64_t>(site.allocated_error),
                                   static_cast<uint64_t>(error)});
    }
    const Moment& moment = process.moments[i];
    writer.add(wire::Tick{moment.time_us, moment.resident_bytes, process.peak});
  }
}

void encode_classes(const Process& process, ChunkWriter& writer) {
  for (uint32_t number = 1; number < process.sites.size(); ++number) {
    const Site& site = process.sites[number];
    if (site.outstanding == Amount{} || wire::is_mapping(site.where.entry)) continue;
    wire::Classes classes = site.classes;
    classes.site = number;
    writer.add(classes);
  }
}

void encode_findings(const Process& process, ChunkWriter& writer) {
  uint32_t number = 0;
  for (const Finding& finding : process.findings) {
    wire::Finding facts = finding.facts;
    facts.number = ++number;
    facts.damaged_bytes = finding.damaged_bytes;
    writer.add(facts);
    for (wire::Victim victim : finding.victims) {
      victim.finding = number;
      writer.add(victim);
    }
  }
}

}  // namespace

void encode_process(const Process& process, ChunkWriter& writer) {
  writer.select(process.stream);
  encode_identity(process, writer);
  for (const wire::ModeSet& change : process.mode_changes) writer.add(change);
  if (process.is_snapshot) writer.add(Snapshot{});
  for (const Note& note : process.notes) writer.add(wire::Note{note.kind, clipped(note.text)});
  encode_tables(process, writer);
  encode_findings(process, writer);
  encode_moments(process, writer);
  if (process.scan) {
    encode_classes(process, writer);
    writer.add(*process.scan);
  }
  if (process.memory) writer.add(*process.memory);
  writer.add(wire::End{process.ending, process.status, clipped(process.next_program)});
  writer.flush();
}

}  // namespace heapledger::ledger
