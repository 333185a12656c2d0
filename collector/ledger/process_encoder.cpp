#include "collector/ledger/process_encoder.h"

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
  constexpr size_t kMaxCommandBytes = wire::kMaxChunkBytes - 9 * kMaxTextBytes;
  const Origin& origin = process.origin;
  writer.add(wire::Process{
      process.pid,
      process.parent_pid,
      process.forked_from,
      process.start_unix_us,
      process.mode,
      process.max_frames,
      process.elf_machine,
      process.allocator,
      std::string_view(command).substr(0, kMaxCommandBytes),
      process.is_joined_late,
      process.older_resident_bytes,
      {origin.service, origin.labels, origin.host, origin.folder, origin.cgroups, origin.mounts},
      process.glibc_version});
  const SeenOutside& seen = process.outside;
  writer.add(Outside{seen.pid, clipped(seen.cgroups), seen.limit, seen.memory_kill});
}

void encode_tables(const Process& process, ChunkWriter& writer) {
  for (uint32_t number = 1; number < process.heaps.size(); ++number) {
    const Heap& heap = process.heaps[number];
    writer.add(wire::Heap{number, heap.name, heap.device.has_value(), heap.device.value_or(0),
                          heap.within, heap.can_be_scanned, heap.coverage, heap.device_uuid});
    if (heap.older_bytes_freed) writer.add(wire::Older{number, true, *heap.older_bytes_freed});
  }
  for (const Module& module : without_placeholder(process.modules)) {
    writer.add(wire::Module{module.path, module.soname, module.build_id, module.role,
                            module.file_bytes, module.modified_ns});
  }
  for (const std::string& name : without_placeholder(process.names)) writer.add(wire::Name{name});
  for (const wire::Location& location : without_placeholder(process.locations)) {
    writer.add(location);
  }
  for (uint32_t number = 1; number < process.nodes.size(); ++number) {
    const Node& node = process.nodes[number];
    writer.add(wire::Node{node.caller == 0 ? 0 : number - node.caller, node.location});
  }
  for (const Site& site : without_placeholder(process.sites)) writer.add(site.where);
}

void encode_marks_of(size_t moment, const Process& process, ChunkWriter& writer) {
  for (const Mark& mark : process.marks) {
    if (mark.moment == moment) writer.add(wire::Mark{mark.time_us, clipped(mark.name)});
  }
}

// All moments but the last.
void encode_past(const Process& process, ChunkWriter& writer) {
  const size_t count = process.moments.size() - 1;
  for (size_t moment = 0; moment < count; ++moment) {
    for (uint32_t heap = 1; heap < process.heaps.size(); ++heap) {
      const std::vector<Totals>& timeline = process.heaps[heap].timeline;
      const Totals& totals = timeline[moment];
      if (totals == (moment == 0 ? Totals{} : timeline[moment - 1])) continue;
      writer.add(PastTotals{heap, totals.allocated, totals.outstanding});
    }
    const Moment& past = process.moments[moment];
    writer.add(PastMoment{past.time_us, past.resident_bytes, past.memory});
    encode_marks_of(moment, process, writer);
  }
  for (uint32_t number = 1; number < process.sites.size(); ++number) {
    for (const Sample& sample : process.sites[number].timeline.unpacked()) {
      if (sample.moment == count) break;
      writer.add(PastSample{number, sample.moment, sample.outstanding,
                            static_cast<uint64_t>(sample.error)});
    }
  }
  for (const Residence& residence : process.residences) {
    for (const Sample& sample : residence.timeline.unpacked()) {
      if (sample.moment != count)
        writer.add(PastSample{residence.site, sample.moment, sample.outstanding, 0, true});
    }
  }
}

void encode_last_tick(const Process& process, ChunkWriter& writer) {
  const auto is_counted = [](const Site& site) {
    return site.allocated != Amount{} || !site.timeline.empty();
  };
  for (uint32_t number = 1; number < process.sites.size(); ++number) {
    const Site& site = process.sites[number];
    if (is_counted(site)) writer.add(wire::Counter{number, site.allocated, site.outstanding});
  }
  for (uint32_t number = 1; number < process.sites.size(); ++number) {
    const Site& site = process.sites[number];
    if (!is_counted(site) || (site.allocated_error == 0 && site.outstanding_error == 0)) continue;
    writer.add(wire::Uncertainty{number, static_cast<uint64_t>(site.allocated_error),
                                 static_cast<uint64_t>(site.outstanding_error)});
  }
  for (uint32_t heap = 1; heap < process.heaps.size(); ++heap) {
    writer.add(wire::Peak{heap, process.heaps[heap].peak});
  }
  writer.add(wire::Tick{process.moments.back().time_us, process.moments.back().resident_bytes});
  encode_marks_of(process.moments.size() - 1, process, writer);
}

void encode_residents(const Process& process, ChunkWriter& writer) {
  for (uint32_t number = 1; number < process.sites.size(); ++number) {
    if (const auto bytes = process.sites[number].resident_bytes) {
      writer.add(wire::Resident{number, *bytes});
    }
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
  for (const Note& note : process.notes) {
    writer.add(wire::Note{note.kind, clipped(note.text), clipped(note.subject)});
  }
  encode_tables(process, writer);
  encode_findings(process, writer);
  for (const wire::Shortage& shortage : process.shortages) writer.add(shortage);
  if (!process.moments.empty()) {
    encode_past(process, writer);
    encode_last_tick(process, writer);
  }
  if (process.scan) {
    for (const wire::Classes& classes : process.classes) writer.add(classes);
    for (const wire::Holder& holder : process.holders) writer.add(holder);
    writer.add(*process.scan);
  }
  if (process.memory) {
    encode_residents(process, writer);
    writer.add(*process.memory);
  }
  for (const UnknownRecord& record : process.unknown_records) {
    writer.add_record(record.type, record.body);
  }
  writer.add(wire::End{process.ending, process.status, clipped(process.next_program),
                       process.made_final_sweep});
  writer.flush();
}

}  // namespace heapledger::ledger
