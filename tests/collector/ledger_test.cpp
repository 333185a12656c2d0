#include <gtest/gtest.h>

#include <array>
#include <fstream>
#include <map>
#include <numeric>
#include <random>

#include "collector/ledger/ledger_decoder.h"
#include "collector/ledger/ledger_file.h"
#include "collector/ledger/limits.h"
#include "collector/ledger/stack.h"
#include "tests/collector/streams.h"

namespace heapledger::ledger {
namespace {

using test::ByteString;
using test::Stream;
using Random = std::mt19937_64;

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
  for (const Sample& sample : site.timeline) {
    if (sample.moment <= moment) amount = sample.outstanding;
  }
  return amount;
}

// A process with every kind of record.
void add_random_process(Stream& stream, Random& random, uint32_t ticks) {
  constexpr uint32_t kSites = 12;
  const auto up_to = [&](uint32_t most) { return static_cast<uint32_t>(random() % (most + 1)); };
  stream.select(random() | 1).start(0);
  for (uint32_t node = 2; node <= kSites; ++node) {
    stream.add(wire::Location{up_to(1), random()}, wire::Node{up_to(node - 1), node});
  }
  std::array<Amount, kSites + 1> outstanding{};
  for (uint32_t site = 1; site <= kSites; ++site) {
    stream.add(wire::Site{up_to(kSites), wire::Entry::kNew, up_to(kSites)});
  }
  for (uint32_t tick = 1; tick <= ticks; ++tick) {
    const uint32_t site = 1 + up_to(kSites - 1);
    outstanding[site] = {up_to(1) * uint64_t{up_to(1000)}, up_to(1)};
    stream.add(wire::Counter{site, {uint64_t{1000} * tick, tick}, outstanding[site]},
               wire::Tick{uint64_t{10} * tick, up_to(9999), {up_to(9999), 1}});
  }
  for (uint32_t site = 1; site <= kSites; ++site) {
    stream.add(wire::Classes{site, {}, outstanding[site], {}, {}});
  }
  wire::Finding finding;
  finding.number = 1;
  finding.offset = -3;
  finding.freed_stack = up_to(kSites);
  finding.damaged_bytes = "abc";
  stream.add(wire::Scan{7}, wire::Memory{4, 3, 2, 1}, finding, wire::Victim{1, -64, 8, 1},
             wire::Note{wire::NoteKind::kBlindSpot, "note"}, wire::End{wire::Ending::kExit, 3, ""});
}

ByteString random_stream(uint64_t seed, uint32_t ticks) {
  Random random(seed);
  Stream stream;
  for (int i = 0; i < 3; ++i) add_random_process(stream, random, ticks);
  return stream.take();
}

TEST(Codec, RoundTripsEveryWidthAndRefusesWhatEndsEarly) {
  for (int bits = 0; bits < 64; ++bits) {
    for (const uint64_t value : {uint64_t{1} << bits, ~uint64_t{0} >> bits, ~uint64_t{0} << bits}) {
      const wire::Victim sent{static_cast<uint32_t>(value), static_cast<int64_t>(value), value, 0};
      ByteString bytes(wire::encoded_bound(sent));
      bytes.resize(wire::encode(sent, bytes.data()) - bytes.data());
      wire::Victim got;
      Bytes in = bytes;
      ASSERT_TRUE(wire::decode(in, got) && in.empty());
      EXPECT_EQ(std::tie(got.finding, got.distance, got.size),
                std::tie(sent.finding, sent.distance, sent.size));
      in = Bytes(bytes).first(bytes.size() - 1);
      EXPECT_FALSE(wire::decode(in, got));
    }
  }
}

TEST(Codec, RefusesValuesOutOfRange) {
  const auto reads = [](const ByteString& bytes, auto value) {
    Bytes in = bytes;
    return wire::decode(in, value);
  };
  EXPECT_FALSE(reads({0x80, 0x80, 0x80, 0x80, 0x10}, uint32_t{}));
  EXPECT_FALSE(reads({0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 2}, uint64_t{}));
  EXPECT_FALSE(reads({static_cast<uint8_t>(wire::Mode::kCount)}, wire::Mode{}));
  EXPECT_FALSE(reads({2, 'a'}, std::string_view{}));
}

TEST(Codec, ChecksumIsCrc32c) {
  EXPECT_EQ(wire::crc32c(ByteString{'1', '2', '3', '4', '5', '6', '7', '8', '9'}), 0xe3069283);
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
    EXPECT_EQ(after.peak, before.peak);
    EXPECT_TRUE(after.scan && after.memory && after.status == 3 && after.notes.size() == 1);
    EXPECT_EQ(after.findings.at(0).damaged_bytes, "abc");
    EXPECT_EQ(after.findings.at(0).victims.at(0).distance, -64);
    ASSERT_EQ(after.moments.size(), before.moments.size());
    for (size_t i = 0; i < before.sites.size(); ++i) {
      const Site& site = after.sites.at(i);
      EXPECT_EQ(site.allocated, before.sites[i].allocated);
      EXPECT_EQ(site.classes.indirectly_lost, before.sites[i].outstanding);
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
  int accepted = 0;
  for (int round = 0; round < 5000; ++round) {
    ByteString payload(raw.begin() + sizeof(wire::Preamble) + sizeof(wire::ChunkHeader), raw.end());
    for (int i = 0; i <= round % 3; ++i)
      payload[random() % payload.size()] = random() >> round % 64;
    ProcessDecoder decoder(1);
    accepted += decoder.apply(payload).ok() ? 1 : 0;
    if (decoder.starts() == 0) continue;
    const Process& process = decoder.settled_process();
    for (const Site& site : process.sites) {
      ASSERT_LT(site.where.stack, process.nodes.size());
      for (const uint32_t location : Stack(process, site.where.stack)) {
        ASSERT_LT(process.locations.at(location).module, process.modules.size());
      }
    }
    ASSERT_TRUE(decode(encode({{process}, {}, {}})).ok()) << round;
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

TEST(Decoder, SkipsUnknownRecords) {
  ProcessDecoder decoder(1);
  EXPECT_TRUE(decoder.apply(ByteString{31, 2, 0xff, 0xff}).ok());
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
  EXPECT_EQ(process.moments.back().outstanding, (Amount{20, 1}));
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
      ASSERT_LE(decoder.process().sites[site + 1].timeline.size(), 2 * kMaxMoments);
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
      kept_peak = std::max(kept_peak, moment.outstanding.bytes);
      EXPECT_LE(moment.time_us - std::exchange(previous_us, moment.time_us),
                time_us / 24 + 200'000);
      for (uint32_t site = 0; site < kSites; ++site) {
        ASSERT_EQ(outstanding_at(process.sites[site + 1], i).bytes, model.at(moment.time_us)[site]);
      }
    }
    EXPECT_EQ(kept_peak, peak);
  }
}

TEST(Timeline, ManyBusySitesMakeItCoarseButNotWrong) {
  constexpr uint32_t kSites = 200;
  const auto bytes_at = [](uint64_t tick, uint32_t site) { return (tick * 7 + site) % 11 * site; };
  ProcessDecoder decoder(1, {.max_detail_bytes = 64 << 10});
  ChunkReader reader;
  Stream stream;
  stream.start(kSites);
  for (uint64_t tick = 1; tick <= 1000; ++tick) {
    for (uint32_t site = 1; site <= kSites; ++site) {
      stream.add(wire::Counter{site, {9999, 1}, {bytes_at(tick, site), 1}});
    }
    reader.feed(stream.add(wire::Tick{tick, 0, {}}).take());
    ASSERT_TRUE(decoder.apply(reader.next().value()->payload).ok());
  }
  EXPECT_LT(decoder.footprint(), kSites * 1300);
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
