#include <gtest/gtest.h>

#include <array>
#include <fstream>
#include <map>
#include <numeric>
#include <random>

#include "collector/ledger/ledger_decoder.h"
#include "collector/ledger/ledger_file.h"
#include "collector/ledger/limits.h"
#include "collector/ledger/process_encoder.h"
#include "collector/ledger/stack.h"
#include "tests/collector/streams.h"

namespace heapledger::ledger {
namespace {

using test::ByteString;
using test::Stream;
using Random = std::mt19937_64;

constexpr wire::Heap kPool = {3, "pool", true, 1, wire::kMmapHeap, true, wire::Coverage::kPartial};

absl::StatusOr<Ledger> decode(Bytes bytes, size_t piece = SIZE_MAX) {
  LedgerDecoder decoder;
  for (; !bytes.empty(); bytes = bytes.subspan(std::min(piece, bytes.size()))) {
    absl::Status status = decoder.feed(bytes.first(std::min(piece, bytes.size())));
    if (!status.ok()) return status;
  }
  return std::move(decoder).finish();
}

Process only_process(Stream& stream) { return decode(stream.take()).value().processes.at(0); }

ByteString encode(const Ledger& ledger) {
  ByteString bytes;
  ChunkWriter writer(wire::Codec::kZstd,
                     [&](Bytes more) { bytes.insert(bytes.end(), more.begin(), more.end()); });
  encode_ledger(ledger, writer);
  return bytes;
}

bool says(const absl::Status& status, const char* words) {
  return status.message().find(words) != absl::string_view::npos;
}

Amount outstanding_at(const Site& site, size_t moment) {
  Amount amount;
  for (const Sample& sample : site.timeline.unpacked()) {
    if (sample.moment <= moment) amount = sample.outstanding;
  }
  return amount;
}

// A process with every kind of record.
void add_random_process(Stream& stream, Random& random, uint32_t ticks) {
  constexpr uint32_t kSites = 12;
  const auto up_to = [&](uint32_t most) { return static_cast<uint32_t>(random() % (most + 1)); };
  stream.select(random() | 1).start(0).add(kPool);
  for (uint32_t node = 2; node <= kSites; ++node) {
    stream.add(wire::Location{up_to(1), random()}, wire::Node{up_to(node - 1), node});
  }
  std::array<Amount, kSites + 1> outstanding{};
  for (uint32_t site = 1; site <= kSites; ++site) {
    stream.add(wire::Site{up_to(kSites), wire::Entry::kNew, up_to(kSites),
                          site % 2 == 0 ? kPool.number : wire::kMallocHeap});
  }
  for (uint32_t tick = 1; tick <= ticks; ++tick) {
    const uint32_t site = 1 + up_to(kSites - 1);
    outstanding[site] = {up_to(1) * uint64_t{up_to(1000)}, up_to(1)};
    stream.add(wire::Counter{site, {uint64_t{1000} * tick, tick}, outstanding[site]},
               wire::Peak{1 + up_to(2), {up_to(9999), 1}},
               wire::Tick{uint64_t{10} * tick, up_to(9999)});
    if (tick < 500 && up_to(20) == 0) stream.add(wire::Mark{uint64_t{10} * tick, "mark"});
  }
  for (uint32_t site = 1; site <= kSites; ++site) {
    stream.add(wire::Classes{site, {}, outstanding[site], {}, {}});
  }
  wire::Finding finding;
  finding.number = 1;
  finding.offset = -3;
  finding.freed_stack = up_to(kSites);
  finding.damaged_bytes = "abc";
  stream.add(wire::Scan{7}, wire::Resident{2, 4096}, wire::Memory{4, 3, 2, 1}, finding,
             wire::Victim{1, -64, 8, 1},
             wire::Note{wire::NoteKind::kMissingProcess, "note", "child"},
             wire::End{wire::Ending::kExit, 3, "", true});
}

ByteString random_stream(uint64_t seed, uint32_t ticks) {
  Random random(seed);
  Stream stream;
  for (int i = 0; i < 3; ++i) add_random_process(stream, random, ticks);
  return stream.take();
}

TEST(Decoder, StoredFormKeepsEverything) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    Ledger sent = decode(random_stream(seed, 1 + 50 * seed), 1 + 7 * seed).value();
    sent.attachments = {{"empty", ""}, {"names", std::string(seed * 100'000, 'n')}};
    const Ledger got = decode(encode(sent)).value();
    EXPECT_TRUE(got.warnings.empty());
    EXPECT_EQ(encode(got), encode(sent));
    EXPECT_EQ(got.attachments.at(1).bytes, sent.attachments[1].bytes);

    const Process& before = sent.processes.at(2);
    const Process& after = got.processes.at(2);
    EXPECT_EQ(after.command, (std::vector<std::string>{"app", "-v"}));
    for (uint32_t heap = 1; heap <= kPool.number; ++heap) {
      EXPECT_EQ(after.heaps.at(heap).peak, before.heaps[heap].peak);
      EXPECT_EQ(after.heaps[heap].timeline, before.heaps[heap].timeline);
    }
    const Heap& pool = after.heaps[kPool.number];
    EXPECT_TRUE(pool.name == "pool" && pool.device == 1U && pool.within == wire::kMmapHeap &&
                pool.coverage == wire::Coverage::kPartial);
    ASSERT_EQ(after.marks.size(), before.marks.size());
    for (const Mark& mark : after.marks)
      EXPECT_EQ(after.moments.at(mark.moment).time_us, mark.time_us);
    EXPECT_EQ(after.sites.at(2).resident_bytes, 4096U);
    EXPECT_TRUE(after.made_final_sweep && !after.sites[1].resident_bytes);
    EXPECT_TRUE(after.scan && after.memory && after.status == 3 && after.notes.size() == 1);
    EXPECT_EQ(after.findings.at(0).damaged_bytes, "abc");
    EXPECT_EQ(after.findings.at(0).victims.at(0).distance, -64);
    ASSERT_EQ(after.moments.size(), before.moments.size());
    for (size_t i = 0; i < before.sites.size(); ++i) {
      const Site& site = after.sites.at(i);
      EXPECT_EQ(site.allocated, before.sites[i].allocated);
      const auto classes = std::ranges::find(after.classes, i, &wire::Classes::site);
      EXPECT_EQ(classes != after.classes.end() ? classes->indirectly_lost : Amount{},
                before.sites[i].outstanding);
      EXPECT_EQ(site_id(after, site.where), site_id(before, before.sites[i].where));
      for (size_t moment = 0; moment < after.moments.size(); ++moment) {
        ASSERT_EQ(outstanding_at(site, moment), outstanding_at(before.sites[i], moment));
      }
    }
  }
}

TEST(Decoder, ReadsUpToACutAtAnyByte) {
  const ByteString whole = encode(decode(random_stream(1, 5)).value());
  size_t processes = 0;
  for (size_t cut = 0; cut < whole.size(); ++cut) {
    const absl::StatusOr<Ledger> ledger = decode(Bytes(whole).first(cut));
    ASSERT_TRUE(ledger.ok()) << cut << ": " << ledger.status();
    ASSERT_EQ(ledger->warnings.size(), 1U) << cut;
    ASSERT_GE(ledger->processes.size(), processes);
    processes = ledger->processes.size();
  }
  EXPECT_EQ(processes, 3U);
}

TEST(Decoder, WarnsOfAStreamThatStopsBetweenChunks) {
  Stream stream;
  const Ledger ledger = decode(stream.start().hold(1, 10).take()).value();
  EXPECT_EQ(ledger.processes.at(0).ending, wire::Ending::kLost);
  EXPECT_EQ(ledger.warnings.size(), 1U);
}

TEST(Decoder, NoticesAnyFlippedBit) {
  const ByteString raw = random_stream(2, 3);
  for (ByteString bytes : {raw, encode(decode(raw).value())}) {
    for (size_t bit = 8 * sizeof(wire::Preamble); bit < 8 * bytes.size(); ++bit) {
      bytes[bit / 8] ^= 1 << bit % 8;
      ASSERT_TRUE(says(decode(bytes).status(), "damaged at byte")) << bit;
      bytes[bit / 8] ^= 1 << bit % 8;
    }
  }
}

// A client can give its nonsense a right checksum.
TEST(Decoder, AcceptsOnlyWhatCanBeIndexedAndStoredAgain) {
  Random random(3);
  Stream stream;
  add_random_process(stream, random, 5);
  const ByteString raw = stream.take();
  std::array<ByteString, 2> payloads = {
      ByteString(raw.begin() + sizeof(wire::Preamble) + sizeof(wire::ChunkHeader), raw.end())};
  ChunkWriter compact(wire::Codec::kNone, [&](Bytes chunk) {
    payloads[1].assign(chunk.begin() + sizeof(wire::ChunkHeader), chunk.end());
  });
  encode_process(decode(raw).value().processes.at(0), compact);
  int accepted = 0;
  for (int round = 0; round < 5000; ++round) {
    ByteString payload = payloads[round % 2];
    for (int i = 0; i <= round % 3; ++i)
      payload[random() % payload.size()] = random() >> round % 64;
    ProcessDecoder decoder(1);
    accepted += decoder.apply(payload).ok() ? 1 : 0;
    if (decoder.starts() == 0) continue;
    const Process& process = decoder.settled_process();
    for (const Site& site : process.sites) {
      ASSERT_LT(site.where.stack, process.nodes.size());
      ASSERT_LT(site.where.heap, process.heaps.size());
      for (const Sample& sample : site.timeline.unpacked())
        ASSERT_LT(sample.moment, process.moments.size());
      for (const uint32_t location : Stack(process, site.where.stack)) {
        ASSERT_LT(process.locations.at(location).module, process.modules.size());
      }
    }
    ASSERT_TRUE(decode(encode({{process}})).ok()) << round;
  }
  EXPECT_GT(accepted, 100);
  EXPECT_LT(accepted, 4900);
}

TEST(Decoder, NamesWhatIsWrongWithARecord) {
  const auto refuses = [](const auto& item, const char* words) {
    Stream stream;
    return says(decode(stream.start().add(item).take()).status(), words);
  };
  EXPECT_TRUE(refuses(wire::Location{2, 0}, "module that is not defined"));
  EXPECT_TRUE(refuses(wire::Node{3, 1}, "caller that is not defined"));
  EXPECT_TRUE(refuses(wire::Node{1, 2}, "location that is not defined"));
  EXPECT_TRUE(refuses(wire::Site{1, {}, 2}, "stack that is not defined"));
  EXPECT_TRUE(refuses(wire::Site{1, {}, 0, 3}, "heap that is not defined"));
  EXPECT_TRUE(refuses(wire::Peak{0, {}}, "heap that is not defined"));
  EXPECT_TRUE(
      refuses(wire::Heap{.number = 3, .name = "a", .within = 3}, "heap that is not defined"));
  EXPECT_TRUE(refuses(wire::Heap{.number = 4, .name = "a"}, "out of sequence"));
  EXPECT_TRUE(refuses(wire::Heap{.number = 1, .name = "a"}, "another name"));
  EXPECT_TRUE(refuses(wire::Mark{1, "a"}, "before the first Tick"));
  EXPECT_TRUE(refuses(wire::Resident{2, 1}, "site that is not defined"));
  EXPECT_TRUE(refuses(PastSample{1, 0, {}, 0}, "moment that is not defined"));
  EXPECT_TRUE(refuses(wire::Counter{2, {}, {}}, "site that is not defined"));
  EXPECT_TRUE(refuses(wire::Counter{1, {1, 1}, {2, 1}}, "more outstanding than was allocated"));
  EXPECT_TRUE(refuses(wire::Victim{1, 0, 0, 0}, "finding that is not defined"));
  EXPECT_TRUE(refuses(wire::Finding{}, "out of sequence"));
  EXPECT_TRUE(refuses(wire::Process{}, "stack depth"));
  EXPECT_TRUE(refuses(wire::Note{{}, std::string(kMaxTextBytes + 1, 'x')}, "over the limit"));

  Stream stream;
  EXPECT_TRUE(says(decode(stream.add(wire::Tick{}).take()).status(), "before its Process"));
  Stream crowded;
  crowded.start();
  for (size_t i = 0; i < kMaxModules; ++i) crowded.add(wire::Module{});
  EXPECT_TRUE(says(decode(crowded.take()).status(), "Module record goes over the limit"));
}

TEST(Decoder, NamesOtherFilesAndNewerVersions) {
  ByteString bytes = random_stream(4, 1);
  bytes[offsetof(wire::Preamble, version)] = wire::kFormatVersion + 1;
  EXPECT_TRUE(says(decode(bytes).status(), "newer heapledger"));
  EXPECT_TRUE(says(decode(ByteString{'{', '}'}).status(), "not a heapledger ledger"));
}

TEST(Decoder, CarriesUnknownRecordsThroughCompaction) {
  ByteString bytes = Stream().start().hold(1, 10).take();
  const ByteString later = make_chunk(1, ByteString{31, 2, 0xff, 0xfe}, wire::Codec::kNone);
  bytes.insert(bytes.end(), later.begin(), later.end());
  const Process process = decode(encode(decode(bytes).value())).value().processes.at(0);
  ASSERT_EQ(process.unknown_records.size(), 1U);
  EXPECT_EQ(process.unknown_records[0].type, wire::RecordType{31});
  EXPECT_EQ(process.unknown_records[0].body, (ByteString{0xff, 0xfe}));
}

TEST(Decoder, AHeapDeclaredAgainChangesOnlyItsCoverage) {
  Stream stream;
  const wire::Heap again = {.number = 3, .name = "pool", .coverage = wire::Coverage::kSampled};
  const Heap pool = only_process(stream.start().add(kPool, again)).heaps.at(3);
  EXPECT_EQ(pool.coverage, wire::Coverage::kSampled);
  EXPECT_EQ(pool.within, wire::kMmapHeap);
}

TEST(Decoder, PeaksWaitForTheirTick) {
  Stream stream;
  stream.start().add(wire::Peak{wire::kMmapHeap, {50, 2}}).hold(1, 10);
  const Process process = only_process(stream.add(wire::Peak{wire::kMallocHeap, {99, 9}}));
  EXPECT_EQ(process.heaps[wire::kMallocHeap].peak, (Amount{10, 1}));
  EXPECT_EQ(process.heaps[wire::kMmapHeap].peak, (Amount{50, 2}));
}

TEST(Decoder, CountersWaitForTheirTick) {
  Stream stream;
  stream.start().hold(1, 10).add(wire::Counter{1, {99, 9}, {99, 9}});
  EXPECT_EQ(only_process(stream).sites[1].outstanding, (Amount{10, 1}));
}

TEST(Decoder, ReplayStartsOver) {
  Stream stream;
  const Process process = only_process(stream.start(3).hold(3, 10).start(1).hold(1, 20));
  EXPECT_EQ(process.sites.size(), 2U);
  EXPECT_EQ(process.heaps[wire::kMallocHeap].timeline.back().outstanding, (Amount{20, 1}));
}

TEST(Decoder, KeepsAScanOnlyWhileItAddsUp) {
  const wire::Classes lost{1, {10, 1}, {}, {}, {}};
  Stream exact;
  EXPECT_TRUE(only_process(exact.start().hold(1, 10).add(lost, wire::Scan{}).hold(1, 10)).scan);
  Stream stale;
  EXPECT_FALSE(only_process(stale.start().hold(1, 10).add(lost, wire::Scan{}).hold(1, 11)).scan);
  Stream partial;
  const Process process =
      only_process(partial.start(2).hold(1, 10).hold(2, 5).add(lost, wire::Scan{}));
  EXPECT_FALSE(process.scan);
  EXPECT_EQ(process.notes.at(0).kind, wire::NoteKind::kNoScan);
}

TEST(Decoder, AScanCoversEveryHeapThatCanBeScannedAndNoOther) {
  const auto keeps_scan = [](bool classifies_pool, uint32_t site_that_changes) {
    Stream stream;
    stream.start().add(kPool, wire::Site{1, {}, 0, kPool.number},
                       wire::Site{1, {}, 0, wire::kMmapHeap});
    stream.hold(1, 10).hold(2, 20).hold(3, 30).add(wire::Classes{1, {10, 1}, {}, {}, {}});
    if (classifies_pool) stream.add(wire::Classes{2, {20, 1}, {}, {}, {}});
    return only_process(stream.add(wire::Scan{}).hold(site_that_changes, 99)).scan.has_value();
  };
  EXPECT_TRUE(keeps_scan(true, 3));
  EXPECT_FALSE(keeps_scan(false, 3));
  EXPECT_FALSE(keeps_scan(true, 2));
}

TEST(Stack, StopsAtMaxFrames) {
  Process process;
  process.max_frames = 2;
  process.nodes = {{}, {0, 7}, {1, 8}, {2, 9}};
  std::vector<uint32_t> seen;
  for (const uint32_t node : {3U, 1U, 0U}) {
    for (const uint32_t location : Stack(process, node)) seen.push_back(location);
  }
  EXPECT_EQ(seen, (std::vector<uint32_t>{9, 8, 7}));
}

// Compares each kept moment with a model that keeps every tick. Settling midway changes nothing.
TEST(Timeline, IsExactBoundedEvenAndKeepsThePeak) {
  constexpr uint32_t kSites = 4;
  for (const uint64_t ticks : {1, 128, 129, 1000, 20'000}) {
    Random random(ticks);
    Stream stream;
    ProcessDecoder decoder(1);
    stream.take();
    stream.start(kSites);
    std::map<uint64_t, std::array<uint64_t, kSites>> model;
    std::array<uint64_t, kSites> bytes{};
    uint64_t time_us = 0;
    uint64_t peak = 0;
    for (uint64_t tick = 0; tick < ticks; ++tick) {
      const uint32_t site = random() % kSites;
      bytes[site] = random() % 1000 + std::min(tick, ticks - tick);
      time_us += tick < 100 ? 10'000 : 1 + random() % 100'000;
      model[time_us] = bytes;
      peak = std::max(peak, std::accumulate(bytes.begin(), bytes.end(), uint64_t{0}));
      const ByteString chunk = stream.hold(site + 1, bytes[site], time_us).take();
      ASSERT_TRUE(decoder.apply(Bytes(chunk).subspan(sizeof(wire::ChunkHeader))).ok());
      ASSERT_LE(decoder.process().sites[site + 1].timeline.unpacked().size(), 2 * kMaxMoments);
      if (tick == 700) decoder.settled_process();
    }

    const Process& process = decoder.settled_process();
    EXPECT_LE(process.moments.size(), kMaxMoments);
    EXPECT_GE(process.moments.size(), std::min<size_t>(ticks, kMaxMoments / 3));
    EXPECT_EQ(process.moments.back().time_us, time_us);
    uint64_t kept_peak = 0;
    uint64_t previous_us = 0;
    for (size_t i = 0; i < process.moments.size(); ++i) {
      const Moment& moment = process.moments[i];
      kept_peak =
          std::max(kept_peak, process.heaps[wire::kMallocHeap].timeline[i].outstanding.bytes);
      EXPECT_LE(moment.time_us - std::exchange(previous_us, moment.time_us),
                time_us / 24 + 200'000);
      for (uint32_t site = 0; site < kSites; ++site) {
        ASSERT_EQ(outstanding_at(process.sites[site + 1], i).bytes, model.at(moment.time_us)[site]);
      }
    }
    EXPECT_EQ(kept_peak, peak);
  }
}

TEST(Timeline, KeepsMarksEachHeapsPeakAndTheHistoryOfAllocation) {
  Stream stream;
  stream.start().add(kPool, wire::Site{1, {}, 0, kPool.number});
  for (uint64_t tick = 1; tick <= wire::kMostMarks + 4000; ++tick) {
    stream.add(wire::Counter{1, {tick * 100, tick}, {tick == 1234 ? 90U : 8U, 1}},
               wire::Counter{2, {99, 1}, {tick == 4321 ? 99U : 9U, 1}}, wire::Tick{tick, 0});
    if (tick <= wire::kMostMarks + 5) stream.add(wire::Mark{tick, "step"});
  }
  const Process process = decode(encode(decode(stream.take()).value())).value().processes.at(0);
  ASSERT_EQ(process.marks.size(), wire::kMostMarks);
  for (const Mark& mark : process.marks)
    ASSERT_EQ(process.moments.at(mark.moment).time_us, mark.time_us);
  EXPECT_LE(process.moments.size(), kMaxMoments + wire::kMostMarks + 1);
  for (const auto& [heap, time_us] : {std::pair{wire::kMallocHeap, 1234U}, {kPool.number, 4321U}}) {
    const std::vector<Totals>& totals = process.heaps[heap].timeline;
    const auto bytes = [](const Totals& then) { return then.outstanding.bytes; };
    EXPECT_EQ(
        process.moments.at(std::ranges::max_element(totals, {}, bytes) - totals.begin()).time_us,
        time_us);
  }
  for (size_t i = 0; i < process.moments.size(); ++i) {
    ASSERT_EQ(process.heaps[wire::kMallocHeap].timeline.at(i).allocated.blocks,
              process.moments[i].time_us);
  }
}

TEST(Samples, ComeBackAsTheyWentIn) {
  std::mt19937_64 random(1);
  const auto number = [&] { return random() % 8 == 0 ? 0 : random() >> random() % 64; };
  Samples packed;
  std::vector<Sample> expected;
  for (int step = 0; step < 2000; ++step) {
    if (random() % 3 == 0 && !expected.empty()) {
      packed.pop_back();
      expected.pop_back();
    } else {
      expected.push_back({static_cast<uint32_t>(number()),
                          static_cast<float>(number() >> 2),
                          {number(), number()}});
      packed.push_back(expected.back());
    }
  }
  const auto fields = [](const Sample& one) {
    return std::tuple(one.moment, one.error, one.outstanding);
  };
  EXPECT_TRUE(std::ranges::equal(packed.unpacked(), expected, {}, fields, fields));
  EXPECT_GE(packed.most_samples(), expected.size());
}

TEST(Timeline, ManyBusySitesMakeItCoarseButNotWrong) {
  constexpr uint32_t kSites = 200;
  const auto bytes_at = [](uint64_t tick, uint32_t site) { return (tick * 7 + site) % 11 * site; };
  ProcessDecoder decoder(1, {.max_detail_bytes = 16 << 10});
  ChunkReader reader;
  Stream stream;
  stream.start(kSites);
  for (uint64_t tick = 1; tick <= 1000; ++tick) {
    for (uint32_t site = 1; site <= kSites; ++site) {
      stream.add(wire::Counter{site, {9999, 1}, {bytes_at(tick, site), 1}});
    }
    reader.feed(stream.add(wire::Tick{tick, 0}).take());
    ASSERT_TRUE(decoder.apply(reader.next().value()->payload).ok());
  }
  EXPECT_LT(decoder.footprint(), kSites * 600);
  const Process& process = decoder.settled_process();
  EXPECT_GE(process.moments.size(), 12U);
  EXPECT_LE(process.moments.size(), kCoarseMoments);
  for (size_t moment = 0; moment < process.moments.size(); ++moment) {
    for (uint32_t site = 1; site <= kSites; ++site) {
      ASSERT_EQ(outstanding_at(process.sites[site], moment).bytes,
                bytes_at(process.moments[moment].time_us, site));
    }
  }
}

// Three days, in which nine tenths of the allocations are made within one hour.
TEST(Timeline, IsDenseWhereWorkWasDoneAndInTheLastMinutes) {
  constexpr uint64_t kSecond = 1'000'000;
  constexpr uint64_t kHour = 3600 * kSecond;
  constexpr uint64_t kEnd = 72 * kHour;
  for (const bool is_coarse : {false, true}) {
    Timeline timeline;
    Process process;
    std::array<Totals, 3> totals{};
    for (uint64_t time_us = 0; time_us <= kEnd; time_us += 5 * kSecond) {
      totals[wire::kMallocHeap].allocated.blocks += time_us / kHour == 30 ? 640 : 1;
      timeline.add_tick({.time_us = time_us}, totals);
      if (is_coarse && time_us == kHour) timeline.coarsen(process);
    }
    timeline.settle(process);
    const auto moments_in = [&](uint64_t from_us, uint64_t to_us) {
      return static_cast<size_t>(std::ranges::count_if(process.moments, [&](const Moment& moment) {
        return moment.time_us >= from_us && moment.time_us <= to_us;
      }));
    };
    const size_t most = is_coarse ? kCoarseMoments : kMaxMoments;
    EXPECT_GE(moments_in(30 * kHour, 31 * kHour), most / 6);
    EXPECT_GE(moments_in(kEnd - 300 * kSecond, kEnd), most / 8);
    EXPECT_GE(moments_in(32 * kHour, 70 * kHour), most / 10);
  }
}

TEST(Timeline, StaysBoundedWhateverTheClockDoes) {
  for (const uint64_t step_us : {uint64_t{0}, UINT64_MAX / 300}) {
    Stream stream;
    stream.start();
    for (uint64_t tick = 0; tick < 1000; ++tick) stream.hold(1, tick ^ 1, tick * step_us);
    EXPECT_LE(only_process(stream).moments.size(), kMaxMoments);
  }
}

TEST(LedgerFile, SizeDoesNotFollowTheLengthOfTheRun) {
  const auto size = [](uint32_t ticks) {
    return encode(decode(random_stream(5, ticks)).value()).size();
  };
  EXPECT_LT(size(30'000), 2 * size(3000));
}

TEST(LedgerFile, ReplacesTheTargetOfALinkPrivately) {
  namespace fs = std::filesystem;
  const test::ScratchFolder folder;
  std::ofstream(folder / "old") << std::string(100'000, 'x');
  fs::create_symlink("old", folder / "link");
  ASSERT_TRUE(write_ledger(decode(random_stream(6, 3)).value(), folder / "link").ok());
  EXPECT_EQ(read_ledger(folder / "old").value().processes.size(), 3U);
  EXPECT_TRUE(fs::is_symlink(folder / "link"));
  EXPECT_EQ(fs::status(folder / "old").permissions(), fs::perms{0600});
  EXPECT_EQ(std::distance(fs::directory_iterator(folder / ""), {}), 2);
}

TEST(LedgerFile, ErrorsNameTheFile) {
  const test::ScratchFolder folder;
  EXPECT_TRUE(says(read_ledger(folder / "missing").status(), "missing: No such file"));
  EXPECT_TRUE(says(write_ledger({}, folder / "no/file"), "no/file: No such file"));
  EXPECT_TRUE(says(write_ledger({}, folder / "."), "Is a directory"));
}

}  // namespace
}  // namespace heapledger::ledger
