// Turns what has changed in the process into records, and remembers what the other side knows.
//
// Only the stacks that a site or a finding uses are sent, numbered afresh. That keeps the stacks of
// frees, and in a forked child the parent's, out of the stream.
#pragma once

#include <array>
#include <cstdint>

#include "interposer/accounts/heaps.h"
#include "interposer/platform/buffer.h"
#include "interposer/scan/resident.h"
#include "interposer/scan/site_classes.h"
#include "interposer/transport/outbox.h"

namespace heapledger {

class Encoder {
 public:
  explicit constexpr Encoder(Outbox& out) : out_(&out) {}

  // The other side knows nothing.
  void start_over();

  // A change to a counter is announced once, so two encoders must tell each other. Null ends that.
  void share_changes_with(Encoder* twin);

  // Heaps, modules, notes, shortages and findings.
  void put_news();

  // The counters that have changed, for the caller to close with a Tick. Returns whether any has.
  bool put_counters();

  // All counters once more, with the scan's result (scan/leak_scan.h) as the outstanding amounts.
  // The counters would differ only for blocks that an overrun has made nameless.
  void put_scanned_counters(const SiteClasses& by_site);
  void put_classes(const SiteClasses& by_site);

  // After a Tick.
  void put_memory(const resident::Account& account);

  [[nodiscard]] uint32_t heaps_sent() const { return heaps_; }

 private:
  struct SentFinding {
    uint64_t version;
    uint32_t victims;
  };

  // Numbers the stack's frames that are new. They must be put before anything that uses them.
  void queue_stack(uint32_t stack);
  void put_queued_stacks();
  [[nodiscard]] uint32_t sent_number(uint32_t stack) const;
  // 0 for one of the parent process.
  [[nodiscard]] uint32_t sent_site(uint32_t site) const;
  [[nodiscard]] wire::Site as_sent(wire::Site site) const;
  void list_changed_page(uint32_t page);
  void put_heaps();
  void put_modules_and_names();
  void put_sites();
  void put_shortage(uint32_t number);
  void put_finding(uint32_t number);
  void put_page(uint32_t page, const SiteClasses* scanned);

  Outbox* out_;
  Encoder* twin_ = nullptr;
  uint32_t heaps_ = 0;
  std::array<wire::Coverage, heaps::kMost + 1> coverages_{};
  uint32_t modules_ = 0;
  uint32_t names_ = 0;
  uint32_t locations_ = 0;
  uint32_t nodes_ = 0;
  uint32_t sites_ = 0;
  uint32_t notes_ = 0;
  uint32_t spawned_ = 0;
  uint64_t counters_put_ = 0;
  bool knows_no_counters_ = true;
  Buffer<uint32_t> location_numbers_;
  Buffer<uint32_t> node_numbers_;
  Buffer<uint32_t> queued_nodes_;
  Buffer<uint64_t> counter_digests_;
  Buffer<uint32_t> changed_pages_;
  Buffer<uint8_t> page_is_listed_;
  Buffer<SentFinding> findings_;
  std::array<uint64_t, wire::kMostShortages> shortage_digests_{};
};

}  // namespace heapledger
