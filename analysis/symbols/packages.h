// Which installed package a Python program's file belongs to, by the installers' own records: pip's
// *.dist-info/RECORD and conda's conda-meta/*.json.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/symbols/names.h"

namespace heapledger::analysis {

// By its name.
bool is_interpreter(const ledger::Module& module);

// Whether the process has an interpreter. Other programs' libraries keep their own names.
bool runs_python(const ledger::Stacks& stacks);

// One for each module, which is nameless if no record lists it, or if the file at its path is no
// longer the one that ran.
std::vector<Package> find_packages(std::span<const ledger::Module* const> modules,
                                   const std::string& sysroot);

// For those that `names` has no package for yet.
void add_packages(std::span<const ledger::Stacks* const> all, const std::string& sysroot,
                  Names& names);

// Where there is no record: the name that it is imported by, if it lies in a site-packages folder.
std::string package_by_path(std::string_view path);

// As PyPI compares names: "scikit-learn".
std::string normal_package_name(std::string_view name);

}  // namespace heapledger::analysis
