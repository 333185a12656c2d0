// What the stacks of a process say about its sites and findings. That never changes, so each is
// looked at once: by a report all together, and by the collector as they arrive.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "analysis/profile/process_profile.h"
#include "analysis/profile/suppressor.h"

namespace heapledger::analysis {

// Whether timelines are looked at. Those of a running process must be settled first.
enum class History : uint8_t { kWithout, kWith };

// What a process has recorded beyond its table. A copy, so that the process may go on meanwhile.
struct SiteNews {
  struct NewSite {
    wire::Site where;
    bool may_hold = true;  // If not, no rule will ever have anything to suppress there.
  };

  [[nodiscard]] bool empty() const { return sites.empty() && findings.empty(); }
  // The nodes whose frames SiteTable::add needs.
  [[nodiscard]] std::vector<uint32_t> stacks() const;

  size_t first_site = 0;
  size_t first_finding = 0;
  std::vector<NewSite> sites;
  std::vector<wire::Finding> findings;
  std::vector<std::string> heap_names;  // By number.
};

// What becomes of the sites that held nothing at any recorded moment, which are most of a
// runtime's.
enum class Passing : uint8_t {
  kApart,
  kJoined,  // One stands for all that have the same owners. For views that show only their sums.
};

class SiteTable {
 public:
  explicit SiteTable(Passing passing = Passing::kApart) : passing_(passing) {}

  [[nodiscard]] bool knows_all_of(const ledger::Process& record) const {
    return sites_.size() == record.sites.size() && findings_.size() == record.findings.size();
  }
  [[nodiscard]] SiteNews news_of(const ledger::Process& record) const;
  [[nodiscard]] SiteNews news_of_final_record(const ledger::Process& record) const;

  // Passes over what was added since the news were taken. `process` is its index in `frames`.
  void add(const SiteNews& news, const FrameTable& frames, size_t process, Suppressor& suppressor);

  // Fills in the sites and findings of a process that has its record, heaps and moment. They point
  // into this table. Those that it has yet to add have kUnreadScope. Takes one pass and no stack.
  void read(ProcessProfile& process, History history) const;

 private:
  // What many sites have in common.
  struct Traits {
    Chain chain;  // Starts with the owner.
    ScopeId library = kUnreadScope;
    bool inferred = false;
    bool is_cut_off = false;
    bool is_in_import = false;
    bool is_package_object = false;
    bool is_interpreters = false;
    bool is_test_runners = false;
    const PoolRule* pool = nullptr;
    RulesByClass rules{};
    RulesByClass callers_rules{};

    std::strong_ordering operator<=>(const Traits&) const = default;
  };

  struct SiteFacts {
    uint64_t id = 0;
    uint64_t cause = 0;
    uint64_t purpose = 0;
    const Traits* traits = nullptr;
    uint32_t heap = 0;
    uint32_t first = 0;  // The number of the first recorded site with this ID and heap, or the one
                         // that it has joined.
  };

  struct FindingFacts {
    uint64_t site = 0;
    ScopeId scope = kUnreadScope;
    const Suppression* suppression = nullptr;
  };

  void find_twins(size_t first_new);
  void read_sites(ProcessProfile& process, History history) const;
  void read_findings(ProcessProfile& process) const;

  Passing passing_;
  std::vector<SiteFacts> sites_{1};  // By number.
  std::vector<FindingFacts> findings_;
  std::set<Traits> traits_;
};

// Gives the process an empty total for each heap of its record. Equal heaps have one address.
void add_heaps(ProcessProfile& process, std::set<Heap>& heaps);

}  // namespace heapledger::analysis
