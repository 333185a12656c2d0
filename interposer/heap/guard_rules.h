// Which blocks --guard selects.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "collector/wire/records.h"

namespace heapledger::guard_rules {

// Whether a rule names the site or a module on its stack.
bool select_site(uint32_t stack, wire::Entry entry);

bool any_selects_by_size();
bool select_size(size_t size);

// `*` stands for any run of characters and `?` for one.
bool glob_matches(std::string_view glob, std::string_view text);

}  // namespace heapledger::guard_rules
