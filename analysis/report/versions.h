// What a vendor needs to know of a run: which builds, on which system.
#pragma once

#include <string>
#include <vector>

#include "analysis/profile/summary.h"

namespace heapledger::analysis {

struct BlamedLibrary {
  std::string name;     // Its scope.
  std::string version;  // This and the build ID may be empty.
  std::string file;
  std::string build_id;

  // "hwloc 15.6.0 (libhwloc.so.15, build 1f0c...)", with the whole ID.
  [[nodiscard]] std::string text() const;
};

// The owners of what grows, is lost or has findings, and the libraries through which the user's
// code reached them. If nothing is wrong, those that keep the most.
std::vector<BlamedLibrary> blamed_libraries(const Summary& summary);

struct Platform {
  std::string architecture;  // These two may be empty.
  std::string glibc;
  std::string heapledger;

  // "x86_64, glibc 2.36, heapledger 0.1.0"
  [[nodiscard]] std::string text() const;
};

// Of the first process.
Platform platform_of(const Profile& profile);

// Both, as a sentence.
std::string versions_sentence(const Profile& profile, const Summary& summary);

}  // namespace heapledger::analysis
