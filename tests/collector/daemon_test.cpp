#include <gtest/gtest.h>

#include "collector/daemon/ledger_folder.h"
#include "collector/ledger/item_bytes.h"
#include "tests/collector/streams.h"

namespace heapledger::daemon {
namespace {

// A process that connected twice has two ledgers for one path, and a full disk can delay either.
TEST(LedgerFolder, TheLaterLedgerStaysWhicheverIsFinishedFirst) {
  for (const bool is_in_order : {true, false}) {
    const test::ScratchFolder scratch;
    LedgerFolder folder(scratch / ".", {});
    const std::string path = scratch / "app.1.0123456789abcdef.ledger";
    const auto finish = [&](uint64_t hold, std::string_view content) {
      os::ReplacementFile file = os::ReplacementFile::begin(path).value();
      EXPECT_TRUE(file.append(ledger::as_bytes(content)).ok());
      EXPECT_TRUE(folder.publish(path, hold, file).ok());
      folder.release(path);
    };
    const uint64_t earlier = folder.hold(path);
    const uint64_t later = folder.hold(path);
    if (is_in_order) finish(earlier, "earlier");
    finish(later, "later");
    if (!is_in_order) finish(earlier, "earlier");
    EXPECT_EQ(os::read_start(path, 100), "later");
  }
}

}  // namespace
}  // namespace heapledger::daemon
