// Scopes, suppressions and verdicts, on ledgers that are built in memory.
#include "analysis/profile/profile.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <csignal>
#include <memory>
#include <random>

#include "analysis/base/text.h"
#include "analysis/profile/rollup.h"
#include "analysis/report/report.h"
#include "collector/ledger/stack.h"
#include "collector/wire/option_values.h"

namespace heapledger::analysis {
namespace {

using testing::HasSubstr;

class ProfileTest : public testing::Test {
 protected:
  ProfileTest() {
    process().max_frames = 128;
    process().command = {"./main"};
    process().ending = wire::Ending::kExit;
    process().scan.emplace();
    process().made_final_sweep = true;
    process().moments.emplace_back();
    for (ledger::Heap& heap : process().heaps) heap.timeline.emplace_back();
  }

  ledger::Process& process() { return recorded.processes[0]; }

  // Frames are "module!symbol", from the innermost. The executable is "main", and generated code
  // has no module.
  uint32_t add_stack(const std::vector<std::string_view>& frames) {
    uint32_t caller = 0;
    for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
      std::string_view symbol = *frame;
      ledger::Module module;
      const std::string_view file = wire::take_until(symbol, '!');
      if (!file.empty()) module.path = cat("/lib/", file);
      if (module.path == "/lib/main") module.role = wire::ModuleRole::kExecutable;
      if (module.path == "/lib/libheapledger.so") module.role = wire::ModuleRole::kInterposer;
      ModuleNames& known = names[module_key(module)];
      known.state = FileState::kRead;
      auto id =
          static_cast<StringId>(std::ranges::find(known.strings, symbol) - known.strings.begin());
      if (id == known.strings.size()) {
        known.strings.emplace_back(symbol);
        known.addresses.emplace_back().offset = id;
        known.addresses.back().calls = {{id}};
      }
      process().modules.push_back(module);
      process().locations.push_back({static_cast<uint32_t>(process().modules.size() - 1), id});
      process().nodes.push_back({caller, static_cast<uint32_t>(process().locations.size() - 1)});
      caller = process().nodes.size() - 1;
    }
    return caller;
  }

  ledger::Site& add_site(const std::vector<std::string_view>& frames, uint64_t bytes = 100,
                         Amount wire::Classes::*kind = &wire::Classes::definitely_lost) {
    const uint32_t stack = add_stack(frames);
    ledger::Site& site = process().sites.emplace_back();
    site.where = {stack, wire::Entry::kMalloc, 0, wire::kMallocHeap};
    wire::Classes& classes = process().classes.emplace_back();
    classes.site = process().sites.size() - 1;
    site.allocated = site.outstanding = classes.*kind = {bytes, 1};
    site.timeline.push_back({0, 0, site.outstanding});
    return site;
  }

  const Profile& profile() {
    built = std::make_unique<Profile>(recorded, names, ScopeRules::builtin(), options);
    return *built;
  }

  std::string chain_of(const std::vector<std::string_view>& frames) {
    process().sites.resize(1);
    process().classes.clear();
    add_site(frames);
    std::string text;
    for (const ScopeId scope : *profile().processes()[0].sites[0].chain) {
      text += cat(text.empty() ? "" : " < ", built->scope_name(scope));
    }
    return text;
  }

  uint64_t suppressed_by(std::string_view rules) {
    options.suppressions.clear();
    EXPECT_EQ(parse_suppressions(rules, "f", options.suppressions).message(), "");
    return profile().processes()[0].main_heap().suppressed.bytes;
  }

  ledger::Ledger recorded = {std::vector<ledger::Process>(1), {}, {}};
  Names names;
  ProfileOptions options;
  std::unique_ptr<Profile> built;
};

TEST_F(ProfileTest, PlumbingAndHelpersPassTheBytesOutwards) {
  EXPECT_EQ(chain_of({"libc.so.6!strdup", "libpng16.so.16!png_copy", "main!main",
                      "libc.so.6!__libc_start_main", "main!_start"}),
            "libpng16 < app");
  EXPECT_EQ(
      chain_of({"libx.so!_ZNSt6vectorIiE7reserveEm", "libglib-2.0.so.0!g_malloc", "main!main"}),
      "app");
  EXPECT_EQ(chain_of({"libabsl_base.so!f", "libprotobuf.so.3!g", "libtensorflow.so!h",
                      "libprotobuf.so.3!i", "main!main"}),
            "TensorFlow < protobuf < app");
  EXPECT_EQ(chain_of({"libabsl_base.so!f", "libprotobuf.so.3!init",
                      "ld-linux-x86-64.so.2!call_init", "libc.so.6!dlopen", "main!main"}),
            "protobuf < app");
  EXPECT_EQ(chain_of({"main!task", "libtbb.so.12!a", "libtbb.so.12!b", "libheapledger.so!run",
                      "libc.so.6!start_thread"}),
            "app < TBB");
  EXPECT_EQ(chain_of({"libx.so!_ZNSt17_Function_handlerIFvvEZ1fvEUlvE_E9_M_invokeERKSt9_Any_data",
                      "libtbb.so.12!a"}),
            "libx < TBB");
  EXPECT_EQ(chain_of({"main!hwloc_my_helper", "main!main"}), "app");
}

TEST_F(ProfileTest, TheSystemKeepsItsOwnRecords) {
  EXPECT_EQ(chain_of({"libc.so.6!_IO_file_doallocate", "libc.so.6!puts", "main!main"}),
            "system < app");
  EXPECT_EQ(chain_of({"ld-linux-x86-64.so.2!", "libc.so.6!pthread_create", "libtbb.so.12!a"}),
            "system < TBB");
  EXPECT_EQ(chain_of({"libstdc++.so.6!", "ld-linux-x86-64.so.2!"}), "system");
  EXPECT_EQ(
      chain_of({"libplugin.so!init", "ld-linux-x86-64.so.2!", "libc.so.6!dlopen", "main!main"}),
      "libplugin < app");
  EXPECT_EQ(chain_of({"libc.so.6!fopen", "main!main"}), "app");
}

TEST_F(ProfileTest, RecordedSitesWithOneIdAreOneSite) {
  add_site({"liba.so!f", "main!main"}, 10);
  add_site({"liba.so!f", "libheapledger.so!wrap", "main!main"}, 20).where.entry =
      wire::Entry::kCalloc;
  const std::vector<Site>& sites = profile().processes()[0].sites;
  ASSERT_EQ(sites.size(), 1);
  EXPECT_EQ(sites[0].outstanding, (Amount{30, 2}));
  EXPECT_EQ(sites[0].timeline.back().outstanding, (Amount{30, 2}));
  EXPECT_EQ(sites[0].id, ledger::site_id(process(), process().sites[2].where));
}

// As in the collector: in batches of any size, each with a table of frames of its own.
TEST_F(ProfileTest, ATableThatIsFilledInStepsGivesTheRowsOfAReport) {
  ASSERT_TRUE(parse_suppressions("leak:^g$", "f", options.suppressions).ok());
  const std::vector<std::string_view> frames = {"liba.so!f",      "liba.so!g",        "libb.so!f",
                                                "libtbb.so.12!t", "libc.so.6!setenv", "main!main"};
  std::mt19937 random(5);
  Scopes scopes(ScopeRules::builtin());
  SiteTable table;
  for (int batch = 0; batch < 30; ++batch) {
    for (uint32_t left = random() % 6; left > 0; --left)
      add_site({frames[random() % frames.size()], frames[random() % frames.size()]},
               random() % 999);
    const SiteNews news = table.news_of(process());
    const FrameTable named({&process()}, names, scopes);
    Suppressor suppressor(options.suppressions, named);
    table.add(news, named, 0, suppressor);
    table.add(news, named, 0, suppressor);  // A second thread was given the same news.
  }
  add_site({"libnew.so!f"}, 7);
  ProcessProfile live;
  live.record = &process();
  std::set<Heap> heaps;
  add_heaps(live, heaps);
  table.read(live, History::kWithout);
  add_totals(live, History::kWithout);

  const auto rows_of = [](const ProcessProfile& process, const Scopes& known) {
    std::set<std::string> rows;
    for (const Total& row : process.scopes) {
      rows.insert(cat(row.scope == kUnreadScope ? "libnew" : known[row.scope].name, " ",
                      row.site_count, " ", row.outstanding.bytes, " ", row.suppressed.bytes, " ",
                      row.inclusive.bytes, " ", row.lost.bytes));
    }
    return rows;
  };
  const ProcessProfile& whole = profile().processes()[0];
  EXPECT_EQ(rows_of(live, scopes), rows_of(whole, built->scopes()));
  EXPECT_GT(live.main_heap().suppressed.bytes, 0);
  EXPECT_LT(live.sites.size(), process().sites.size() - 10) << "many are twins";
  EXPECT_TRUE(std::ranges::is_sorted(whole.sites, holds_more));
}

TEST(Rollup, RatesAddUpOnlyWhileProcessesRunSideBySide) {
  const auto rate_of = [](std::initializer_list<uint64_t> starts_us) {
    TotalOverProcesses sum;
    for (const uint64_t start_us : starts_us) {
      ledger::Process record;
      record.start_unix_us = start_us;
      record.moments = {{0}, {1000}};
      ProcessProfile process;
      process.record = &record;
      Total row;
      row.bytes_per_second = 60;
      sum.add(process, row);
    }
    return sum.total().bytes_per_second;
  };
  EXPECT_EQ(rate_of({0, 0, 0}), 180);
  EXPECT_EQ(rate_of({5000, 0, 1000}), 60);
  EXPECT_EQ(rate_of({0, 500}), 80);
}

TEST_F(ProfileTest, SuppressionsMatchAsTheirToolsDo) {
  add_site({"libc.so.6!strdup", "liba.so.1!_ZN3net4openEi", "main!main"});
  EXPECT_EQ(suppressed_by("leak:net::open"), 100);
  EXPECT_EQ(suppressed_by("leak:liba*.1$"), 100);
  EXPECT_EQ(suppressed_by("leak:^open\nleak:net::op?n\nleak:NET"), 0);
  EXPECT_EQ(suppressed_by("scope:LibA"), 100);
  EXPECT_EQ(suppressed_by("scope:app"), 0);
  const auto entry = [&](std::string_view body) {
    return suppressed_by(cat("{\nname\nMemcheck:Leak\n", body, "\n}"));
  };
  EXPECT_EQ(entry("fun:malloc\nfun:__strdup\nfun:_ZN3net4op?nEi"), 100);
  EXPECT_EQ(entry("fun:*alloc\n...\nobj:/usr/lib/liba.so.1.2.3\n...\nfun:main"), 100);
  EXPECT_EQ(entry("...\nfun:main"), 100);
  EXPECT_EQ(entry("fun:strdup"), 0) << "the list starts at the allocator";
  EXPECT_EQ(entry("fun:calloc\n..."), 0);
  EXPECT_EQ(entry("fun:malloc\nfun:_ZN3net4openEi"), 0) << "no frame is skipped";
  EXPECT_EQ(entry("...\nfun:net::open*"), 100) << "as Valgrind prints it";
  EXPECT_EQ(entry("match-leak-kinds: possible, reachable\n..."), 0);
}

TEST_F(ProfileTest, IndirectLossesGoOnlyWithAllTheirPossibleParents) {
  add_site({"liba.so!list", "main!main"}, 1);
  add_site({"liba.so!tree", "main!main"}, 10);
  add_site({"liba.so!node", "main!main"}, 100, &wire::Classes::indirectly_lost);
  EXPECT_EQ(suppressed_by("leak:list"), 1);
  EXPECT_EQ(suppressed_by("leak:list\nleak:tree"), 111);
}

TEST_F(ProfileTest, AGeneratedRuleForAStackWithoutNamesHidesNoOtherLeak) {
  for (const auto& [frames, covered] :
       {std::pair(std::vector<std::string_view>{"!"}, 1), {{}, 0}}) {
    process().sites.resize(1);
    process().classes.clear();
    options.suppressions.clear();
    add_site(frames, 1);
    Output rules;
    write_suppressions(Report(profile(), {}, {}), rules);
    add_site({"liba.so!f", "main!main"}, 100);
    EXPECT_EQ(suppressed_by(rules.text()), covered) << rules.text();
  }
}

TEST_F(ProfileTest, WhatWasNotSeenNeverReadsAsCleanOrPassesTheLeakGate) {
  const View view;
  const Gates gates = {true, false, false, {}};
  EXPECT_EQ(Report(profile(), view, gates).verdict.health, Health::kClean);
  EXPECT_TRUE(all_passed(Report(profile(), view, gates).gates));

  process().notes.push_back({wire::NoteKind::kBlindSpot, "It has its own malloc."});
  EXPECT_EQ(Report(profile(), view, gates).verdict.text,
            "Incomplete: allocations of the program could not be seen.");
  process().notes.clear();
  process().scan.reset();
  process().classes.clear();
  process().made_final_sweep = false;
  for (const wire::Ending ending :
       {wire::Ending::kLost, wire::Ending::kRunning, wire::Ending::kSignal}) {
    process().ending = ending;
    const Report report(profile(), view, gates);
    EXPECT_EQ(report.verdict.health, Health::kUncertain);
    EXPECT_FALSE(all_passed(report.gates));
  }
  recorded.processes.clear();
  const Report report(profile(), view, {false, false, true, {}});
  EXPECT_EQ(report.verdict.text, "Nothing was recorded.");
  EXPECT_FALSE(all_passed(report.gates));
}

TEST_F(ProfileTest, AScanFromWhileItRanIsNoFinalSweep) {
  const View view;
  process().ending = wire::Ending::kSignal;
  process().status = SIGKILL;
  const Report report(profile(), view, {.leak = true, .finding = true});
  EXPECT_EQ(std::ranges::count(report.gates, false, &GateResult::checked), 2);
}

TEST_F(ProfileTest, AMissingChildIsNotABlindSpotOfItsParent) {
  process().notes = {{wire::NoteKind::kMissingProcess, "It is static.", "/bin/helper"}};
  const Assurance assurance = assurance_of(profile(), Question::kLeaks);
  EXPECT_TRUE(assurance.holds());
  EXPECT_EQ(assurance.limits.size(), 1);
  EXPECT_EQ(gaps_in(*built), assurance.limits);
}

TEST_F(ProfileTest, AWrongAlignmentIsToldAsSuchAndNotAsDamage) {
  wire::Finding& facts = process().findings.emplace_back().facts;
  facts = {.kind = wire::FindingKind::kMismatchedFree,
           .has_block = true,
           .size = 192,
           .offset = 64,
           .allocated = {add_stack({"main!make"}), wire::Entry::kNew, 0, wire::kMallocHeap},
           .released_by = wire::Entry::kDelete,
           .damaged_bytes = {}};
  const auto json = [&] {
    Output out;
    write_json(Report(profile(), {}, {}), out);
    return out.text();
  };
  EXPECT_THAT(json(), HasSubstr("192 bytes from new aligned to 64 was released with plain delete"));
  EXPECT_THAT(json(), HasSubstr(R"("alignment":{"allocated":64,"released":0})"));
  EXPECT_THAT(json(), HasSubstr(R"("offset":0,)"));
  facts.offset = 0;
  facts.extent = 32;
  EXPECT_THAT(json(), HasSubstr("from plain new was released with delete aligned to 32"));
  EXPECT_THAT(json(), HasSubstr(R"("extent":0,)"));
  facts.allocated.entry = wire::Entry::kNewArray;
  EXPECT_THAT(json(), testing::Not(HasSubstr("align")));
}

TEST_F(ProfileTest, StoredNamesComeBackAndDamageIsCaught) {
  add_site({"liba.so!first", "liba.so!second", "main!main"});
  store_names(names, recorded);
  const std::string whole = recorded.attachments.at(0).bytes;
  names = load_names(recorded);
  EXPECT_EQ(profile().processes()[0].stack(process().sites[1].where.stack)[1]->function->name,
            "second");

  const size_t without_tail = whole.size() - 3 * names.size();  // A version and a package each.
  for (size_t length = 0; length < without_tail; ++length) {
    recorded.attachments[0].bytes = whole.substr(0, length);
    EXPECT_TRUE(load_names(recorded).empty());
  }
  EXPECT_EQ(recorded.warnings.size(), without_tail);
  std::mt19937 random(3);
  for (int round = 0; round < 500; ++round) {
    std::string& bytes = recorded.attachments[0].bytes = whole;
    bytes[random() % bytes.size()] = static_cast<char>(random());
    names = load_names(recorded);
    EXPECT_EQ(profile().processes()[0].main_heap().outstanding.bytes, 100);
  }
}

}  // namespace
}  // namespace heapledger::analysis
