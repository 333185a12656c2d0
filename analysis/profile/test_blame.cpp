#include "analysis/profile/test_blame.h"

#include <algorithm>
#include <map>

#include "analysis/base/text.h"
#include "collector/ledger/identity.h"

namespace heapledger::analysis {
namespace {

bool is_test_mark(std::string_view name) { return name.find(".py::") != std::string_view::npos; }

// The outermost, since one test may call another.
std::string test_on(const Stack& stack) {
  constexpr std::string_view kBody = "_Test::TestBody";
  std::string test;
  for (const Frame* frame : stack) {
    const std::string& name = frame->function->name;
    const std::string_view file = base_name(frame->file);
    if (frame->is_python() && name.starts_with("test") &&
        (file.starts_with("test_") || file.ends_with("_test.py"))) {
      test = cat(file, "::", name);
    } else if (name.ends_with(kBody)) {
      test = name.substr(0, name.size() - kBody.size());
      test.erase(0, test.rfind(':') + 1);
      if (const size_t between = test.find('_'); between != std::string::npos) test[between] = '.';
    }
  }
  return test;
}

std::string only_google_test(const ledger::Process& process) {
  for (const std::string_view word : process.command) {
    if (word.starts_with(ledger::kGoogleTestFilter) && word.find_first_of("*?:") == word.npos)
      return std::string(word.substr(ledger::kGoogleTestFilter.size()));
  }
  return "";
}

std::string test_behind(const ProcessProfile& process, std::initializer_list<uint32_t> stacks) {
  std::string test = only_google_test(*process.record);
  for (const uint32_t stack : stacks) {
    if (test.empty()) test = test_on(process.stack(stack));
  }
  const bool is_of_ctest = program_name(*process.root) == "ctest" && process.record != process.root;
  return test.empty() && is_of_ctest ? program_name(*process.record) : test;
}

std::string test_running_at(const ledger::Process& process, uint64_t time_us) {
  std::string_view last;
  for (const ledger::Mark& mark : process.marks) {
    if (mark.time_us <= time_us && !wire::is_incident(mark.name)) last = mark.name;
  }
  return std::string(is_test_mark(last) ? last : "");
}

}  // namespace

std::vector<BlamedTest> blame_tests(const Profile& profile, Question question) {
  std::map<std::string, BlamedTest> by_name;
  const auto add = [&](const std::string& name, const BlamedTest::Part& part) {
    if (name.empty()) return;
    BlamedTest& test = by_name.try_emplace(name, BlamedTest{name}).first->second;
    test.amount += part.amount;
    test.parts.push_back(part);
  };
  for (const ProcessProfile& process : profile.processes()) {
    for (const Finding& finding : process.findings) {
      if (question != Question::kCorruption || finding.suppression != nullptr) continue;
      const wire::Finding& facts = finding.record->facts;
      std::string test =
          test_behind(process, {facts.accessed_stack, facts.allocated.stack, facts.noticed_stack});
      // Damage may be noticed long after it was done.
      if (test.empty() && facts.accessed_stack != 0)
        test = test_running_at(*process.record, facts.time_us);
      add(test, {&process, nullptr, &finding, finding.count});
    }
    for (const Site& site : process.sites) {
      const bool counts = question == Question::kLeaks    ? site.counted(kSurelyLost).blocks != 0
                          : question == Question::kGrowth ? site.counts_as_growing()
                                                          : false;
      if (!counts) continue;
      const uint64_t bytes =
          question == Question::kLeaks ? site.counted(kSurelyLost).bytes : site.growth.gained_bytes;
      MarkGains gains;
      gains.add(process, site, bytes);
      std::vector<MarkGains::Gain> during = gains.from_largest();
      std::erase_if(during, [](const MarkGains::Gain& gain) { return !is_test_mark(gain.mark); });
      for (const auto& [mark, gained] : during)
        add(std::string(mark), {&process, &site, nullptr, gained});
      if (during.empty())
        add(test_behind(process, {site.where.stack, site.where.thread_origin}),
            {&process, &site, nullptr, bytes});
    }
  }
  std::vector<BlamedTest> tests;
  for (auto& [name, test] : by_name) {
    std::ranges::stable_sort(test.parts, std::greater(), &BlamedTest::Part::amount);
    tests.push_back(std::move(test));
  }
  std::ranges::stable_sort(tests, std::greater(), &BlamedTest::amount);
  return tests;
}

}  // namespace heapledger::analysis
