#include "interposer/transport/encoder.h"

#include <algorithm>
#include <array>
#include <bit>
#include <span>
#include <utility>

#include "collector/wire/site_id.h"
#include "interposer/accounts/sampling.h"
#include "interposer/faults/findings.h"
#include "interposer/faults/shortages.h"
#include "interposer/process/notes.h"
#include "interposer/stack/modules.h"
#include "interposer/stack/names.h"
#include "interposer/stack/stack_tree.h"
#include "interposer/threads/sites.h"
#include "interposer/threads/thread.h"

namespace heapledger {
namespace {

constexpr uint32_t kSitesPerPage = SiteCounters::kSitesPerPage;

struct Sums {
  wire::Amount allocated;
  wire::Amount freed;

  [[nodiscard]] wire::Amount outstanding() const {
    return {allocated.bytes - std::min(freed.bytes, allocated.bytes),
            allocated.blocks - std::min(freed.blocks, allocated.blocks)};
  }
};

// Under the stream lock, and too large for a small stack.
using PageSums = std::array<Sums, kSitesPerPage>;
constinit PageSums page_amounts;
constinit PageSums page_variances;

// At one moment, unless its thread keeps changing it.
Sums read_counter(const SiteCounters::Counter& counter) {
  constexpr int kMostTries = 4;
  Sums sums;
  for (int tries = 0; tries < kMostTries; ++tries) {
    const uint64_t freed_before = counter.freed_bytes.get();
    sums.allocated = {counter.allocated_bytes.get(), counter.allocated_blocks.get()};
    sums.freed = {counter.freed_bytes.get(), counter.freed_blocks.get()};
    if (sums.freed.bytes == freed_before) break;
  }
  return sums;
}

// Blocks flow between threads while this reads. Taking the threads that allocate them before those
// that free them, it may miss some that are in flight, but does not count any that are gone.
void sum_page(uint32_t index, SiteCounters::Of what, PageSums& page_sums) {
  struct Postponed {
    const SiteCounters::Page* page;
    uint64_t sites;  // A bit for each.
  };
  static_assert(kSitesPerPage == 64);
  static constinit Buffer<Postponed> postponed;
  postponed.resize(0);
  page_sums = {};
  const auto add = [&](size_t site, const Sums& sums) {
    page_sums[site].allocated += sums.allocated;
    page_sums[site].freed += sums.freed;
  };
  const auto add_or_postpone = [&](const SiteCounters::Page* page) {
    if (page == nullptr) return;
    const bool has_room = postponed.reserve(postponed.size() + 1);
    uint64_t later = 0;
    for (size_t site = 0; site < kSitesPerPage; ++site) {
      const Sums sums = read_counter((*page)[site]);
      if (sums.freed.bytes > sums.allocated.bytes && has_room) {
        later |= uint64_t{1} << site;
      } else {
        add(site, sums);
      }
    }
    if (later != 0) postponed.push_back({page, later});
  };
  for (const Thread* thread = threads::first(); thread != nullptr; thread = thread->next)
    add_or_postpone(
        (what == SiteCounters::Of::kAmounts ? thread->counters : thread->variances).page(index));
  add_or_postpone(SiteCounters::common_page(what, index));
  for (auto [page, sites] : postponed) {
    for (; sites != 0; sites &= sites - 1)
      add(std::countr_zero(sites), read_counter((*page)[std::countr_zero(sites)]));
  }
}

uint64_t digest_of(const wire::Counter& counter) {
  uint64_t digest = 0;  // And 0 for a counter of zeros, which need not be sent.
  for (const wire::Amount& amount : {counter.allocated, counter.outstanding}) {
    digest = wire::mix_id(wire::mix_id(digest, amount.bytes), amount.blocks);
  }
  return digest;
}

uint32_t first_own_page() { return sites::first_own() / kSitesPerPage; }
uint32_t pages_for(uint32_t site_count) { return (site_count + kSitesPerPage - 1) / kSitesPerPage; }

}  // namespace

void Encoder::start_over() {
  heaps_ = modules_ = names_ = locations_ = nodes_ = sites_ = notes_ = spawned_ = 0;
  knows_no_counters_ = true;
  location_numbers_.zero_all();
  node_numbers_.zero_all();
  counter_digests_.zero_all();
  findings_.zero_all();
  shortage_digests_ = {};
}

void Encoder::queue_stack(uint32_t stack) {
  if (stack >= node_numbers_.size() && !node_numbers_.extend_table(stack_tree::count() + 1)) return;
  const size_t start = queued_nodes_.size();
  for (; stack != 0 && node_numbers_[stack] == 0; stack = stack_tree::get(stack).caller) {
    queued_nodes_.push_back(stack);
  }
  const std::span added(queued_nodes_.begin() + start, queued_nodes_.end());
  std::ranges::reverse(added);
  for (const uint32_t node : added) node_numbers_[node] = ++nodes_;
}

uint32_t Encoder::sent_number(uint32_t stack) const {
  return stack < node_numbers_.size() ? node_numbers_[stack] : 0;
}

uint32_t Encoder::sent_site(uint32_t site) const {
  const uint32_t index = site - sites::first_own();
  return index < sites_ ? index + 1 : 0;
}

wire::Site Encoder::as_sent(wire::Site site) const {
  return {sent_number(site.stack), site.entry, sent_number(site.thread_origin), site.heap};
}

void Encoder::put_queued_stacks() {
  put_modules_and_names();
  if (!location_numbers_.extend_table(steps::location_count() + 1) || queued_nodes_.failed()) {
    out_->fail();
    return;
  }
  for (const uint32_t node : queued_nodes_) {
    const uint32_t location = stack_tree::get(node).location;
    if (location_numbers_[location] != 0) continue;
    location_numbers_[location] = ++locations_;
    out_->put(steps::location(location));
  }
  for (const uint32_t number : queued_nodes_) {
    const stack_tree::Node& node = stack_tree::get(number);
    out_->put(wire::Node{node.caller == 0 ? 0 : node_numbers_[number] - node_numbers_[node.caller],
                         location_numbers_[node.location]});
  }
  queued_nodes_.resize(0);
}

void Encoder::put_heaps() {
  for (uint32_t number = 1; number <= heaps::count(); ++number) {
    const wire::Heap heap = heaps::get(number);
    if (std::exchange(coverages_[number], heap.coverage) != heap.coverage || number > heaps_) {
      out_->put(heap);
    }
    heaps_ = std::max(heaps_, number);
  }
}

void Encoder::put_modules_and_names() {
  while (modules_ < modules::count()) out_->put(modules::get(++modules_).record);
  while (names_ < names::count()) out_->put(wire::Name{names::get(++names_)});
}

void Encoder::put_sites() {
  constexpr uint32_t kBatch = 4096;
  const uint32_t end = sites::last() + 1;
  put_heaps();
  for (uint32_t first = sites::first_own() + sites_; first < end; first += kBatch) {
    const uint32_t batch_end = std::min(end, first + kBatch);
    for (uint32_t number = first; number < batch_end; ++number) {
      queue_stack(sites::get(number).stack);
      queue_stack(sites::get(number).thread_origin);
    }
    put_queued_stacks();
    for (uint32_t number = first; number < batch_end; ++number, ++sites_) {
      out_->put(as_sent(sites::get(number)));
    }
  }
}

void Encoder::put_shortage(uint32_t number) {
  std::optional<wire::Shortage> shortage = shortages::get(number);
  const uint64_t digest = shortage ? wire::mix_id(shortage->count, shortage->time_us) : 0;
  if (!shortage || std::exchange(shortage_digests_[number - 1], digest) == digest) return;
  put_heaps();
  queue_stack(shortage->request.stack);
  queue_stack(shortage->request.thread_origin);
  put_queued_stacks();
  shortage->request = as_sent(shortage->request);
  out_->put(*shortage);
}

void Encoder::put_finding(uint32_t number) {
  const auto stored = findings::get(number);
  SentFinding& sent = findings_[number];
  if (!stored || stored->version == sent.version) return;
  wire::Finding facts = stored->facts;
  const auto victim_count =
      std::min(facts.victim_count, static_cast<uint32_t>(stored->victims.size()));
  const std::array stacks = {&facts.allocated.stack, &facts.allocated.thread_origin,
                             &facts.freed_stack, &facts.accessed_stack, &facts.noticed_stack};
  for (const uint32_t* stack : stacks) queue_stack(*stack);
  for (uint32_t i = 0; i < victim_count; ++i) queue_stack(stored->victims[i].allocated_stack);
  put_heaps();
  put_queued_stacks();
  for (uint32_t* stack : stacks) *stack = sent_number(*stack);
  facts.damaged_bytes = {stored->damaged_bytes.data(), stored->damaged_count};
  out_->put(facts);
  for (; sent.victims < victim_count; ++sent.victims) {
    wire::Victim victim = stored->victims[sent.victims];
    victim.allocated_stack = sent_number(victim.allocated_stack);
    out_->put(victim);
  }
  sent.version = stored->version;
}

void Encoder::put_news() {
  put_heaps();
  put_modules_and_names();
  while (notes_ < notes::count()) out_->put(notes::get(++notes_));
  while (spawned_ < notes::spawned_count()) out_->put(wire::Spawn{notes::spawned(++spawned_)});
  for (uint32_t number = 1; number <= shortages::count(); ++number) put_shortage(number);
  const uint32_t count = findings::count();
  if (count == 0 || !findings_.resize(std::max<size_t>(findings_.size(), count + 1))) return;
  for (uint32_t number = 1; number <= count; ++number) {
    put_finding(number);
    if (findings_[number].version == 0) break;  // They must arrive in order.
  }
}

// `page` counts from the first of this process's own.
void Encoder::put_page(uint32_t page, const SiteClasses* scanned) {
  const bool has_samples = sampling::has_run();
  sum_page(first_own_page() + page, SiteCounters::Of::kAmounts, page_amounts);
  if (has_samples) sum_page(first_own_page() + page, SiteCounters::Of::kVariances, page_variances);
  const uint32_t first = page * kSitesPerPage;
  for (uint32_t index = first; index < std::min(sites_, first + kSitesPerPage); ++index) {
    const Sums& sums = page_amounts[index - first];
    wire::Counter counter = {index + 1, sums.allocated, sums.outstanding()};
    if (scanned != nullptr &&
        heaps::get(sites::get(sites::first_own() + index).heap).can_be_scanned) {
      counter.outstanding = total_of(scanned->of(index));
      counter.allocated = {std::max(counter.allocated.bytes, counter.outstanding.bytes),
                           std::max(counter.allocated.blocks, counter.outstanding.blocks)};
    }
    const uint64_t digest = digest_of(counter);
    if (std::exchange(counter_digests_[index], digest) == digest) continue;
    out_->put(counter);
    ++counters_put_;
    const Sums& variances = page_variances[index - first];
    if (has_samples && variances.allocated.blocks != 0) {
      out_->put(wire::Uncertainty{index + 1, sampling::standard_error(variances.allocated.bytes),
                                  sampling::standard_error(variances.outstanding().bytes)});
    }
  }
}

void Encoder::share_changes_with(Encoder* twin) {
  if (twin_ != nullptr) twin_->twin_ = nullptr;
  twin_ = twin;
  if (twin != nullptr) twin->twin_ = this;
}

void Encoder::list_changed_page(uint32_t page) {
  if (page >= page_is_listed_.size() && !page_is_listed_.resize(page + 1)) {
    knows_no_counters_ = true;
  } else if (std::exchange(page_is_listed_[page], 1) == 0) {
    changed_pages_.push_back(page);
  }
}

bool Encoder::put_counters() {
  // Changes are taken before the sites are put, so a site that is left out is flagged again later.
  for (Thread* thread = threads::first(); thread != nullptr; thread = thread->next) {
    const uint32_t end = thread->counters.page_count();
    for (uint32_t page = first_own_page(); page < end; ++page) {
      if (!thread->counters.take_change(page)) continue;
      list_changed_page(page);
      if (twin_ != nullptr) twin_->list_changed_page(page);
    }
  }
  put_sites();
  if (!counter_digests_.extend_table(sites_)) out_->fail();
  if (out_->failed()) return false;
  const uint64_t put_before = counters_put_;
  for (uint32_t page = 0; knows_no_counters_ && page < pages_for(sites_); ++page)
    put_page(page, nullptr);
  knows_no_counters_ = false;
  for (const uint32_t page : changed_pages_) {
    page_is_listed_[page] = 0;
    put_page(page - first_own_page(), nullptr);
  }
  changed_pages_.resize(0);
  return counters_put_ != put_before;
}

void Encoder::put_scanned_counters(const SiteClasses& by_site) {
  put_sites();
  if (!counter_digests_.extend_table(sites_)) out_->fail();
  for (uint32_t page = 0; !out_->failed() && page < pages_for(sites_); ++page) {
    put_page(page, &by_site);
  }
  knows_no_counters_ = true;  // Changes since the scan may have been announced already.
}

void Encoder::put_memory(const resident::Account& account) {
  for (const wire::Resident& item : account.by_site) {
    if (const uint32_t site = sent_site(item.site)) out_->put(wire::Resident{site, item.bytes});
  }
  out_->put(account.memory);
}

void Encoder::put_classes(const SiteClasses& by_site) {
  for (uint32_t index = 0; index < by_site.size(); ++index) {
    wire::Classes classes = by_site.of(index);
    classes.site = index + 1;
    if (total_of(classes).blocks != 0) out_->put(classes);
  }
  put_modules_and_names();
  for (wire::Holder holder : by_site.holders) {
    holder.site = sent_site(holder.site);
    holder.holding_site = sent_site(holder.holding_site);
    if (holder.site != 0) out_->put(holder);
  }
}

}  // namespace heapledger
