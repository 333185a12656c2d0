#include "interposer/stack/names.h"

#include "collector/wire/site_id.h"
#include "interposer/platform/stable_vector.h"
#include "interposer/platform/word_map.h"

namespace heapledger::names {
namespace {

constinit StableVector<std::string_view, 10, 20> texts;
constinit WordMap number_by_hash;

}  // namespace

uint32_t number_of(std::string_view text) {
  // Generated code may have a new name each time.
  constexpr uint32_t kMostNames = 1'000'000;
  constexpr std::string_view kAllOthers = "<further names>";
  const uint64_t key = wire::text_identity(text) | 1;
  if (const uint64_t known = number_by_hash.find(key)) return static_cast<uint32_t>(known);
  if (count() >= kMostNames && text != kAllOthers) return number_of(kAllOthers);
  const uint32_t number = texts.append(arena::copy(text));
  number_by_hash.set(key, number);
  return number;
}

uint32_t count() { return texts.size(); }
std::string_view get(uint32_t number) { return texts[number]; }

}  // namespace heapledger::names
