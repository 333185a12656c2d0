#include <gtest/gtest.h>

#include <optional>
#include <tuple>
#include <vector>

#include "collector/wire/codec.h"
#include "collector/wire/crc32c.h"
#include "collector/wire/option_values.h"
#include "collector/wire/records.h"
#include "collector/wire/site_id.h"
#include "tests/collector/streams.h"

namespace heapledger::wire {
namespace {

using test::ByteString;

ByteString encoded(const auto& item) {
  ByteString bytes(encoded_bound(item));
  bytes.resize(encode(item, bytes.data()) - bytes.data());
  return bytes;
}

// Whether the bytes are exactly one value.
bool reads(std::span<const uint8_t> in, auto&& value) { return decode(in, value) && in.empty(); }

TEST(Codec, RoundTripsEveryWidthAndRefusesWhatEndsEarly) {
  for (int bits = 0; bits < 64; ++bits) {
    for (const uint64_t value : {uint64_t{1} << bits, ~uint64_t{0} >> bits, ~uint64_t{0} << bits}) {
      const Victim sent{static_cast<uint32_t>(value), static_cast<int64_t>(value), value, 0};
      const ByteString bytes = encoded(sent);
      Victim got;
      ASSERT_TRUE(reads(bytes, got));
      EXPECT_EQ(std::tie(got.finding, got.distance, got.size),
                std::tie(sent.finding, sent.distance, sent.size));
      EXPECT_FALSE(reads(std::span(bytes).first(bytes.size() - 1), got));
    }
  }
}

TEST(Codec, RoundTripsItemsWhoseLengthNeedsMoreBytes) {
  for (const size_t size : {123, 124, 125, 16'378, 16'379, 3'000'000}) {
    const std::string text(size, 'x');
    const ByteString bytes = encoded(Note{NoteKind::kNoScan, text});
    Note got;
    ASSERT_TRUE(reads(bytes, got)) << size;
    EXPECT_TRUE(got.kind == NoteKind::kNoScan && got.text == text);
  }
}

TEST(Codec, WritesProtobufAndLeavesOutZeros) {
  EXPECT_EQ(encoded(Counter{150, {0, 3}, {}}), (ByteString{7, 0x08, 0x96, 1, 0x12, 2, 0x10, 3}));
  Finding finding;
  ASSERT_TRUE(reads(ByteString{0}, finding));
  EXPECT_EQ(finding.kind, FindingKind{0});
}

TEST(Codec, SkipsUnknownFieldsOfEveryWireType) {
  const ByteString bytes = {23, 0x18, 0xff, 1, 0x21, 1,    2, 3, 4, 5, 6,    7,
                            8,  0x2a, 2,    9, 9,    0x35, 1, 2, 3, 4, 0x10, 7};
  Tick tick;
  ASSERT_TRUE(reads(bytes, tick));
  EXPECT_EQ(tick.resident_bytes, 7U);
}

TEST(Codec, ReadsUnknownEnumValuesAsOther) {
  Finding finding;
  ASSERT_TRUE(reads(ByteString{5, 0x10, 0xe8, 7, 0x70, 99}, finding));
  EXPECT_EQ(finding.kind, FindingKind::kOther);
  EXPECT_EQ(finding.released_by, Entry::kUnknown);
}

TEST(Codec, RefusesWhatIsMalformed) {
  EXPECT_FALSE(reads(ByteString{0x80, 0x80, 0x80, 0x80, 0x10}, uint32_t{}));
  EXPECT_FALSE(
      reads(ByteString{0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 2}, uint64_t{}));
  EXPECT_FALSE(reads(ByteString{2, 'a'}, std::string_view{}));
  EXPECT_FALSE(reads(ByteString{2, 0x0a, 0}, Tick{})) << "a string where a number belongs";
  EXPECT_FALSE(reads(ByteString{2, 0x00, 0}, Tick{})) << "field 0";
  EXPECT_FALSE(reads(ByteString{1, 0x1b}, Tick{})) << "a group";
  EXPECT_FALSE(reads(ByteString{2, 0x1a, 9}, Tick{})) << "an unknown field that overruns";
}

TEST(Codec, ChecksumIsCrc32c) {
  EXPECT_EQ(crc32c(ByteString{'1', '2', '3', '4', '5', '6', '7', '8', '9'}), 0xe3069283);
}

TEST(SiteId, TheStandardHeapsKeepTheirReleasedSeeds) {
  EXPECT_EQ(SiteId("malloc").value(), 1U);
  EXPECT_EQ(SiteId("mmap").value(), 2U);
  EXPECT_NE(SiteId("tbb").value(), SiteId("cuda").value());
}

TEST(Values, AreReadAsPeopleWriteThem) {
  const std::vector<std::pair<std::string_view, std::optional<uint64_t>>> sizes = {
      {"4096", 4096},    {"10MB", 10 << 20}, {" 10 MiB\r", 10 << 20},
      {"1.5g", 3 << 29}, {"3,760 B", 3760},  {".5K", 512},
      {"1,5G", {}},      {"0,500G", {}},     {"-1", {}},
      {"1.", {}},        {"M", {}},          {"1 2", {}},
      {"1x", {}},        {"", {}},           {"20000000T", {}}};
  for (const auto& [text, bytes] : sizes) {
    uint64_t read = 0;
    EXPECT_EQ(parse_size(text, read) ? std::optional(read) : std::nullopt, bytes) << text;
  }
  const std::vector<std::pair<std::string_view, std::optional<uint64_t>>> times = {
      {"2", 2'000'000},
      {"40 ms", 40'000},
      {"2.5 S", 2'500'000},
      {"1h30m", 5'400'000'000},
      {"1 min 1 s", 61'000'000},
      {"1h30", {}},
      {"h", {}},
      {"-1s", {}},
      {"", {}},
      {"99999999d", {}}};
  for (const auto& [text, microseconds] : times) {
    uint64_t read = 0;
    EXPECT_EQ(parse_duration(text, read) ? std::optional(read) : std::nullopt, microseconds)
        << text;
  }
}

}  // namespace
}  // namespace heapledger::wire
