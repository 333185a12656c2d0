#include <algorithm>
#include <array>
#include <set>
#include <tuple>

#include "analysis/base/text.h"
#include "analysis/profile/holders.h"
#include "analysis/profile/peaks.h"
#include "analysis/profile/process_words.h"
#include "analysis/profile/sampling.h"
#include "analysis/profile/shortages.h"
#include "analysis/report/finding_words.h"
#include "analysis/report/profile_json.h"
#include "analysis/report/report.h"
#include "analysis/report/versions.h"

namespace heapledger::analysis {
namespace {

template <class Enum>
std::string_view name_of(
    Enum value, const std::array<std::string_view, static_cast<size_t>(Enum::kCount)>& names) {
  return names[static_cast<size_t>(value)];
}

// Returns how many it has removed. The rest stay in their order.
size_t keep_most_important(const ProcessProfile& process, size_t most,
                           std::vector<const Site*>& sites) {
  if (sites.size() <= most) return 0;
  std::set<uint64_t> with_findings;
  for (const Finding& finding : process.findings) with_findings.insert(finding.site);
  std::ranges::stable_sort(sites, std::greater(), [&](const Site* site) {
    return std::tuple(with_findings.contains(site->id),
                      site->counts_as_growing() ? site->growth.bytes_per_second : 0,
                      site->counted(kSurelyLost).bytes);
  });
  const size_t removed = sites.size() - most;
  sites.resize(most);
  std::ranges::sort(sites);
  return removed;
}

class JsonReport {
 public:
  JsonReport(const Report& report, Output& out)
      : report_(report),
        profile_(report.profile),
        json_(out),
        parts_(json_, profile_, report.view.shares_frames),
        is_listed_(profile_, report.view) {}

  void write() {
    json_.object([&] {
      json_.field("schema", 1);
      json_.field("verdict", report_.verdict.text);
      json_.field("complete", gaps_in(profile_).empty());
      parts_.checks("checks");
      json_.field("notes", report_.verdict.notes);
      json_.field("gates", report_.gates);
      json_.key("suppressions").array(profile_.suppression_uses(), [&](const SuppressionUse& use) {
        write(use);
      });
      write_baseline();
      write_versions();
      json_.key("out_of_memory").array(report_.summary.shortages, [&](const Shortage& shortage) {
        write(shortage);
      });
      json_.key("peaks").array(find_peaks(profile_, report_.view),
                               [&](const Peak& peak) { write(peak); });
      json_.key("processes").array(profile_.processes(), [&](const ProcessProfile& process) {
        write(process);
      });
      parts_.shared_frames();
    });
  }

 private:
  void write_baseline() {
    if (profile_.baseline().uses().empty()) return;
    json_.key("baseline").array(profile_.baseline().uses(), [&](const BaselineUse& use) {
      json_.object([&] {
        json_.field("text", use.entry->rule.name);
        json_.field("line", use.entry->rule.line);
        json_.field("used", use.is_used);
        json_.field("exceeded", use.excess != 0);
      });
    });
  }

  void write_versions() {
    const Platform platform = platform_of(profile_);
    json_.key("versions").object([&] {
      json_.optional_field("architecture", platform.architecture);
      json_.optional_field("glibc", platform.glibc);
      json_.field("heapledger", platform.heapledger);
      json_.key("libraries")
          .array(blamed_libraries(report_.summary), [&](const BlamedLibrary& library) {
            json_.object([&] {
              json_.field("name", library.name);
              json_.optional_field("version", library.version);
              json_.optional_field("file", library.file);
              json_.optional_field("build_id", library.build_id);
            });
          });
    });
  }

  void write(const SuppressionUse& use) {
    json_.object([&] {
      json_.field("name", use.rule->name);
      json_.field("file", use.rule->file);
      json_.field("line", use.rule->line);
      json_.field("used", use.sites + use.findings != 0);
      json_.field("suppressed", use.amount);
      json_.field("sites", use.sites);
      json_.field("findings", use.findings);
    });
  }

  void write(const Peak& peak) {
    constexpr size_t kUsualOwners = 10;
    const size_t owners = std::min(peak.owners.size(), report_.view.top.value_or(kUsualOwners));
    const auto write_share = [&](std::string_view scope_key, const Total& row) {
      json_.field(scope_key, profile_.scope_name(row.scope));
      write_heap(json_, *row.heap);
      json_.field("outstanding", row.outstanding);
    };
    json_.object([&] {
      if (peak.heap != nullptr) {
        write_heap(json_, *peak.heap);
      } else {
        json_.key("heap").raw("null");
      }
      json_.field("bytes", peak.bytes);
      json_.field("process", hex(peak.process->record->stream, 16));
      json_.field("time_us", peak.time_us);
      json_.key("scopes").array(
          peak.scopes, [&](const Total& row) { json_.object([&] { write_share("name", row); }); });
      json_.key("owners").array(std::span(peak.owners).first(owners), [&](const Total& row) {
        json_.object([&] {
          write_share("scope", row);
          json_.field("site_count", row.site_count);
          json_.field("site", hex(row.site->id, 16));
          parts_.stack("frames", *peak.process, row.site->where.stack);
        });
      });
    });
  }

  void write(const Shortage& shortage) {
    const ProcessProfile& process = *shortage.process;
    const wire::Shortage& record = *shortage.record;
    json_.object([&] {
      write_heap(json_, *shortage.heap);
      json_.field("bytes", record.bytes);
      json_.field("count", record.count);
      json_.field("process", hex(process.record->stream, 16));
      json_.field("time_us", record.time_us);
      json_.field("scope",
                  profile_.scope_name(owner_of_bytes(process.stack(record.request.stack)).scope));
      parts_.stack("frames", process, record.request.stack);
      json_.key("held").array(heaps_during(profile_, shortage),
                              [&](const Peak& heap) { write(heap); });
    });
  }

  void write_pool(const ProcessProfile& process, const Total& row) {
    json_.object([&] {
      json_.field("name", row.site->pool->name);
      write_heap(json_, *row.heap);
      json_.optional_field("switch", pool_switch(*row.site->pool));
      write_usage(process, row, *row.heap);
      json_.field("resident_bytes", row.resident());
      write_growth(row.growth, row.peak);
    });
  }

  void write(const ProcessProfile& process) {
    const ledger::Process& record = *process.record;
    json_.object([&] {
      json_.field("key", hex(record.stream, 16));
      json_.field("pid", record.pid);
      json_.field("parent_pid", record.parent_pid);
      json_.field("command", record.command);
      write_identity(record);
      write_modes(record);
      json_.optional_field("allocator", record.allocator);
      json_.field("start_unix_us", record.start_unix_us);
      json_.field("duration_us", record.moments.empty() ? 0 : record.moments.back().time_us);
      json_.key("end").object([&] {
        json_.field("how", name_of(record.ending,
                                   {"running", "exit", "signal", "exec", "lost", "detached"}));
        json_.field("status", record.status);
        if (was_killed_for_memory(record)) {
          json_.field("out_of_memory",
                      name_of(record.outside.memory_kill, {"", "probably", "certainly"}));
        }
        if (record.ending == wire::Ending::kExec)
          json_.optional_field("program", record.next_program);
      });
      if (record.is_joined_late)
        json_.key("attached").object([&] {
          json_.field("older_resident_bytes", record.older_resident_bytes);
        });
      json_.key("notes").array(record.notes, [&](const ledger::Note& note) {
        json_.object([&] {
          json_.field("kind",
                      name_of(note.kind, {"other", "blind_spot", "no_scan", "guard_limit"}));
          json_.field("text", note.text);
        });
      });
      write(process.coverage);
      json_.key("totals").object([&] {
        const HeapTotal& total = process.main_heap();
        write_usage(process, total, *total.heap);
        json_.field("peak", total.record->peak);
      });
      json_.key("heaps").array(process.heaps, [&](const HeapTotal& heap) { write(process, heap); });
      json_.key("pools").array(process.pools, [&](const Total& row) {
        if (report_.view.shows(*row.heap)) write_pool(process, row);
      });
      json_.key("marks").array(record.marks,
                               [&](const ledger::Mark& mark) { write(process, mark); });
      if (record.memory) write_memory(process);
      write_packages(record);
      json_.key("modules").array(std::span(record.modules).subspan(1),
                                 [&](const ledger::Module& module) { write(module); });
      json_.key("scopes").array(process.scopes, [&](const Total& scope) {
        if (report_.view.shows(*scope.heap)) write(process, scope);
      });
      std::vector<const Site*> sites = listed_sites(process);
      if (const std::optional<size_t> most = report_.view.max_sites)
        json_.field("sites_left_out", keep_most_important(process, *most, sites));
      json_.key("sites").array(sites, [&](const Site* site) { write(process, *site); });
      json_.key("findings").array(process.findings, [&](const Finding& finding) {
        json_.object([&] { parts_.finding_fields(process, finding); });
      });
    });
  }

  void write_identity(const ledger::Process& record) {
    json_.field("service", service_name(record));
    json_.key("labels").object([&] {
      for (const auto& [key, value] : labels_of(record)) json_.escaped_key(key).value(value);
    });
    json_.optional_field("host", record.origin.host);
    json_.optional_field("container", container_name(record));
    if (outer_pid(record) != record.pid) json_.field("host_pid", outer_pid(record));
    const ledger::MemoryLimit& limit = record.outside.limit;
    if (limit.bytes == 0) return;
    json_.key("memory_limit").object([&] {
      json_.field("bytes", limit.bytes);
      json_.field("used_bytes", limit.used_bytes);
    });
  }

  void write(const Coverage& coverage) {
    json_.key("coverage").object([&] {
      json_.field("is_program", coverage.is_program);
      json_.field("allocations", gap_name(coverage.allocations));
      json_.field("leak_scan", gap_name(coverage.gap_for(Question::kLeaks)));
      json_.field("final_sweep", gap_name(coverage.gap_for(Question::kCorruption)));
      json_.field("growth", gap_name(coverage.gap_for(Question::kGrowth)));
      json_.field("sampled", coverage.is_sampled);
      json_.field("missable_bytes_per_second", coverage.missable_bytes_per_second);
      json_.field("doubtful_bytes",
                  coverage.late_rise_bytes + coverage.few_samples_bytes + coverage.replacing_bytes);
      json_.field("cut_stacks", coverage.cut_stacks);
      json_.field("missing_processes", coverage.missing_processes);
    });
  }

  void write_modes(const ledger::Process& record) {
    json_.field("mode", mode_name(last_mode(record)));
    std::vector<wire::ModeSet> modes = record.mode_changes;
    if (modes.empty() || modes.front().mode != record.mode) {
      modes.insert(modes.begin(), {0, record.mode});
    }
    json_.key("modes").array(modes, [&](const wire::ModeSet& change) {
      json_.object([&] {
        json_.field("time_us", change.time_us);
        json_.field("mode", mode_name(change.mode));
      });
    });
    if (is_sampled(record)) json_.field("sample_bytes", sample_bytes_of(record));
    const std::optional<uint64_t> since = exact_since_us(record);
    json_.key("exact_since_us").raw(since ? cat(*since) : "null");
  }

  void write_memory(const ProcessProfile& process) {
    const wire::Memory& memory = *process.record->memory;
    const uint64_t blocks = process.main_heap().record->totals.outstanding.bytes;
    const uint64_t explained =
        memory.file_bytes + memory.mapping_bytes + memory.tool_bytes + blocks;
    json_.key("memory").object([&] {
      json_.field("resident_bytes", memory.resident_bytes);
      json_.field("file_bytes", memory.file_bytes);
      json_.field("mmap_heap_bytes", memory.mapping_bytes);
      json_.field("tool_bytes", memory.tool_bytes);
      json_.field("malloc_heap_bytes", blocks);
      json_.field("other_bytes",
                  memory.resident_bytes - std::min(explained, memory.resident_bytes));
      if (memory.is_itemised) write_parts(memory, blocks);
      json_.key("growing_parts").array(process.growing_parts, [&](const PartGrowth& part) {
        json_.object([&] {
          json_.field("part", words_for(part.part).key);
          json_.field("bytes_per_second", part.growth.bytes_per_second);
          json_.field("gained_bytes", part.growth.gained_bytes);
          json_.field("counted", part.is_counted);
        });
      });
    });
  }

  void write_holders(const ProcessProfile& process, const Site& site) {
    const HeldBy held = holders_of(process, site);
    if (held.steps.empty()) return;
    const auto text_or_null = [](const std::string& text) {
      return text.empty() ? std::nullopt : std::optional(text);
    };
    json_.field("held_bytes", held.bytes);
    json_.key("held_by").array(held.steps, [&](const HolderStep& step) {
      json_.object([&] {
        json_.field("kind", holder_kind_name(step.kind));
        json_.field("name", text_or_null(step.name));
        json_.field("module", text_or_null(step.module == nullptr || step.module->file->is_python()
                                               ? ""
                                               : step.module->file->path));
        json_.field("site", text_or_null(step.site ? hex(*step.site, 16) : ""));
      });
    });
  }

  void write_parts(const wire::Memory& memory, uint64_t malloc_outstanding) {
    const auto parts = parts_of(memory, malloc_outstanding);
    json_.key("parts").object([&] {
      for (size_t part = 0; part < kPartCount; ++part)
        json_.field(words_for(static_cast<Part>(part)).key, parts[part]);
    });
  }

  void write(const ledger::Module& file) {
    if (file.role == wire::ModuleRole::kInterposer || file.is_python()) return;
    const CodeModule& module = profile_.frames().modules().at(module_key(file));
    const ModuleNames& names = *module.names;
    json_.object([&] {
      json_.field("path", file.path);
      json_.optional_field("build_id", hex_bytes(file.build_id));
      json_.field("scope", profile_.scope_name(module.scope));
      json_.optional_field("file", names.addresses.empty()
                                       ? ""
                                       : name_of(names.state, {"missing", "other_build",
                                                               "debug_file_only", "read"}));
      json_.key("embedded").array(names.embedded, [&](const EmbeddedName& embedded) {
        json_.object([&] {
          json_.field("scope", names.strings[embedded.scope]);
          json_.optional_field("version", names.strings[embedded.version]);
        });
      });
    });
  }

  void write_packages(const ledger::Process& record) {
    std::map<std::string, const CodeModule*> packages;
    for (const ledger::Module& file : record.modules) {
      const CodeModule& module = profile_.frames().modules().at(module_key(file));
      if (module.package.empty() || module.scope == kSystemScope) continue;
      // A package may bring libraries that have scopes of their own.
      const CodeModule*& known = packages[module.package];
      if (known == nullptr || (file.is_python() && !known->file->is_python())) known = &module;
    }
    if (packages.empty()) return;
    json_.key("packages").array(packages, [&](const auto& entry) {
      json_.object([&] {
        json_.field("name", entry.first);
        json_.optional_field("version", entry.second->names->package.version);
        json_.field("scope", profile_.scope_name(entry.second->scope));
      });
    });
  }

  void write_gains(const ProcessProfile& process, const Site& site) {
    MarkGains gains;
    gains.add(process, site, UINT64_MAX);
    const std::vector<MarkGains::Gain> all = gains.from_largest();
    if (all.empty()) return;
    json_.key("gained_during").array(all, [&](const MarkGains::Gain& gain) {
      json_.object([&] {
        json_.field("mark", gain.mark);
        json_.field("bytes", gain.bytes);
      });
    });
  }

  void write_usage(const ProcessProfile& process, const Usage& usage, const Heap& heap) {
    const bool is_classified = process.is_classified(heap);
    json_.field("allocated", usage.allocated);
    json_.field("outstanding", usage.outstanding);
    if (is_sampled(*process.record)) {
      json_.key("standard_error").object([&] {
        json_.field("allocated_bytes", standard_error(usage.allocated_variance));
        json_.field("outstanding_bytes", standard_error(usage.outstanding_variance));
      });
    }
    for (size_t index = 0; is_classified && index < kClassNames.size(); ++index) {
      json_.field(kClassNames[index], usage.classes[index]);
    }
    if (!profile_.suppression_uses().empty() || !profile_.baseline().uses().empty())
      json_.field("suppressed", usage.suppressed);
  }

  void write_growth(const Growth& growth, const Amount& peak) {
    json_.field("trend", trend_name(growth.trend));
    if (growth.trend == Trend::kGrowing) {
      json_.field("bytes_per_second", growth.bytes_per_second);
      json_.field("gained_bytes", growth.gained_bytes);
    } else if (growth.missable_bytes_per_second != 0) {
      json_.field("missable_bytes_per_second", growth.missable_bytes_per_second);
    }
    json_.field("peak", peak);
  }

  void write(const ProcessProfile& process, const HeapTotal& total) {
    json_.object([&] {
      json_.field("name", total.heap->name);
      json_.field("device", total.heap->device);
      json_.optional_field("within", total.heap->within);
      json_.field("coverage",
                  name_of(total.record->coverage, {"complete", "sampled", "partial", "other"}));
      write_usage(process, total, *total.heap);
      write_growth(total.growth, total.record->peak);
    });
  }

  void write(const ProcessProfile& process, const ledger::Mark& mark) {
    json_.object([&] {
      json_.field("name", mark.name);
      json_.field("time_us", mark.time_us);
      json_.key("heaps").array(process.heaps, [&](const HeapTotal& total) {
        json_.object([&] {
          json_.field("name", total.heap->name);
          json_.field("device", total.heap->device);
          json_.field("outstanding", total.record->timeline[mark.moment].outstanding);
        });
      });
    });
  }

  void write(const ProcessProfile& process, const Total& scope) {
    json_.object([&] {
      json_.field("name", profile_.scope_name(scope.scope));
      write_heap(json_, *scope.heap);
      json_.field("inferred", scope.inferred);
      write_usage(process, scope, *scope.heap);
      json_.field("inclusive", scope.inclusive);
      write_growth(scope.growth, scope.growth.peak);
    });
  }

  [[nodiscard]] std::vector<const Site*> listed_sites(const ProcessProfile& process) const {
    std::vector<const Site*> sites;
    for (const Site& site : process.sites) {
      const bool matters = site.outstanding.blocks != 0 || site.growth.trend == Trend::kGrowing;
      if ((matters || report_.view.all_sites) && is_listed_(site)) sites.push_back(&site);
    }
    sites.resize(std::min(sites.size(), report_.view.top.value_or(SIZE_MAX)));
    return sites;
  }

  void write(const ProcessProfile& process, const Site& site) {
    json_.object([&] {
      json_.field("id", hex(site.id, 16));
      write_heap(json_, *site.heap);
      json_.field("allocated_with", entry_name(site.where.entry));
      json_.field("scope", profile_.scope_name(site.scope));
      json_.field("inferred", site.inferred);
      parts_.chain(*site.chain);
      write_usage(process, site, *site.heap);
      if (site.measured_bytes != 0) json_.field("resident_bytes", site.resident());
      if (site.pool != nullptr) json_.field("pool", site.pool->name);
      if (site.suppression != nullptr) json_.field("suppressed_by", site.suppression->name);
      write_growth(site.growth, site.growth.peak);
      if (site.judged_by != Grouping::kSite && site.growth.trend == Trend::kGrowing) {
        json_.field("grows_with",
                    std::array{"", "cause", "scope", "heap"}[static_cast<size_t>(site.judged_by)]);
      }
      if (site.grows_within) json_.field("grows_with", "pages");
      write_holders(process, site);
      write_gains(process, site);
      parts_.stack("frames", process, site.where.stack);
      if (site.where.thread_origin != 0)
        parts_.stack("thread_created", process, site.where.thread_origin);
    });
  }

  const Report& report_;
  const Profile& profile_;
  JsonWriter json_;
  ProfileJson parts_;
  SiteFilter is_listed_;
};

}  // namespace

void write_json(const Report& report, Output& out) {
  JsonReport(report, out).write();
  out << "\n";
}

}  // namespace heapledger::analysis
