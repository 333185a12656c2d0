#include "analysis/symbols/names.h"

#include <algorithm>
#include <optional>
#include <span>

#include "analysis/base/text.h"
#include "collector/ledger/item_bytes.h"
#include "collector/wire/codec.h"

// The attachment is a run of values with a version of its own. Numbers and strings are encoded as
// in wire/codec.h, a struct is its fields in order, and a list is its length and its items.
//
//   names  = version list(key ModuleNames list(string) list(EmbeddedName) list(address)) [tail]
//   address = AddressNames list(NamedCall)
//   tail    = each module's version, by key; then each one's Package
//
// Readers ignore what follows the part that they know.
namespace heapledger::analysis {
namespace {

constexpr std::string_view kAttachmentName = "names";
constexpr uint32_t kVersion = 1;

template <class T>
void put(std::string& out, const T& value) {
  if constexpr (wire::Struct<T>) {
    T::fields(value, [&](const auto&... field) { return ((put(out, field), ...), true); });
  } else {
    ledger::append_item(out, value);
  }
}

void put(std::string& out, const std::string& text) { put(out, std::string_view(text)); }

template <class T>
void put(std::string& out, const std::vector<T>& list) {
  put(out, list.size());
  for (const T& item : list) {
    put(out, item);
    if constexpr (std::is_same_v<T, AddressNames>) put(out, item.calls);
  }
}

using Bytes = std::span<const uint8_t>;

template <class T>
bool take(Bytes& in, T& value) {
  if constexpr (wire::Struct<T>) {
    return T::fields(value, [&](auto&... field) { return (take(in, field) && ...); });
  } else {
    return wire::decode(in, value);
  }
}

bool take(Bytes& in, std::string& text) {
  std::string_view view;
  if (!wire::decode(in, view)) return false;
  text = view;
  return true;
}

template <class T>
bool take(Bytes& in, std::vector<T>& list) {
  size_t count = 0;
  if (!take(in, count)) return false;
  for (list.clear(); list.size() < count;) {
    T& item = list.emplace_back();
    if (!take(in, item)) return false;
    if constexpr (std::is_same_v<T, AddressNames>) {
      if (!take(in, item.calls)) return false;
    }
  }
  return true;
}

// Calls `visit` with every string number of an address.
void for_each_string(auto& address, auto&& visit) {
  visit(address.probable_name);
  visit(address.embedded_scope);
  for (auto& call : address.calls) {
    visit(call.symbol);
    visit(call.file);
  }
}

bool is_consistent(const ModuleNames& module) {
  StringId highest = 0;
  const auto note = [&](StringId id) { highest = std::max(highest, id); };
  for (const AddressNames& address : module.addresses) for_each_string(address, note);
  for (const EmbeddedName& embedded : module.embedded)
    note(std::max(embedded.scope, embedded.version));
  return highest < module.strings.size() && module.strings[0].empty() &&
         std::ranges::is_sorted(module.addresses, {}, &AddressNames::offset);
}

std::optional<Names> take_names(Bytes in) {
  Names names;
  size_t count = 0;
  if (!take(in, count)) return std::nullopt;
  for (; count > 0; --count) {
    std::string key;
    ModuleNames module;
    if (!take(in, key) || !take(in, module) || !take(in, module.strings) ||
        !take(in, module.embedded) || !take(in, module.addresses) || !is_consistent(module)) {
      return std::nullopt;
    }
    names[key] = std::move(module);
  }
  if (in.empty()) return names;
  for (auto& [key, module] : names) {
    if (!take(in, module.version) || module.version >= module.strings.size()) return std::nullopt;
  }
  if (in.empty()) return names;
  for (auto& [key, module] : names) {
    if (!take(in, module.package.name) || !take(in, module.package.version)) return std::nullopt;
  }
  return names;
}

// Adds the addresses and the embedded libraries that only `other` has.
void merge(ModuleNames& module, ModuleNames other) {
  if (other.state > module.state) std::swap(module, other);
  if (module.package.name.empty()) module.package = other.package;
  std::vector<uint64_t> offsets;
  for (const AddressNames& address : other.addresses) {
    if (module.find(address.offset) == nullptr) offsets.push_back(address.offset);
  }
  std::erase_if(other.embedded, [&](const EmbeddedName& embedded) {
    return std::ranges::any_of(module.embedded, [&](const EmbeddedName& known) {
      return module.strings[known.scope] == other.strings[embedded.scope];
    });
  });
  ModuleNames news = part_of(other, offsets);
  const auto shift = static_cast<StringId>(module.strings.size());
  module.strings.insert(module.strings.end(), news.strings.begin(), news.strings.end());
  for (AddressNames& address : news.addresses) {
    for_each_string(address, [&](StringId& id) { id += id == 0 ? 0 : shift; });
    module.addresses.push_back(std::move(address));
  }
  std::ranges::sort(module.addresses, {}, &AddressNames::offset);
  for (const EmbeddedName& embedded : news.embedded) {
    module.embedded.push_back({embedded.scope + shift, embedded.version + shift});
  }
  module.state = other.state;
  module.sought_lines = module.sought_lines && other.sought_lines;
  if (module.rules_digest != other.rules_digest) module.rules_digest = 0;
}

}  // namespace

const AddressNames* ModuleNames::find(uint64_t offset) const {
  const auto found = std::ranges::lower_bound(addresses, offset, {}, &AddressNames::offset);
  return found != addresses.end() && found->offset == offset ? &*found : nullptr;
}

ModuleNames part_of(const ModuleNames& whole, std::span<const uint64_t> offsets) {
  ModuleNames part{
      whole.state, whole.sought_lines, whole.rules_digest, whole.version, {""}, whole.embedded, {}};
  std::vector<StringId> new_ids(whole.strings.size());
  const auto renumber = [&](StringId& id) {
    if (id != 0 && new_ids[id] == 0) {
      new_ids[id] = static_cast<StringId>(part.strings.size());
      part.strings.push_back(whole.strings[id]);
    }
    id = new_ids[id];
  };
  renumber(part.version);
  for (EmbeddedName& embedded : part.embedded) {
    renumber(embedded.scope);
    renumber(embedded.version);
  }
  for (const uint64_t offset : offsets) {
    if (const AddressNames* known = whole.find(offset)) {
      for_each_string(part.addresses.emplace_back(*known), renumber);
    } else {
      part.addresses.emplace_back().offset = offset;
      part.state = FileState::kMissing;
    }
  }
  return part;
}

std::string module_key(const ledger::Module& module) {
  return cat(module.file_bytes, " ", module.modified_ns, " ", module.build_id.size(), " ",
             module.build_id, module.path);
}

std::vector<const ledger::Stacks*> stacks_in(const ledger::Ledger& ledger) {
  std::vector<const ledger::Stacks*> all;
  all.reserve(ledger.processes.size());
  for (const ledger::Process& process : ledger.processes) all.push_back(&process);
  return all;
}

void merge_names(Names& all, Names more) {
  all.merge(more);  // Leaves those that both have.
  for (auto& entry : more) merge(all[entry.first], std::move(entry.second));
}

std::optional<Names> names_from_bytes(std::string_view bytes) {
  Bytes in = ledger::as_bytes(bytes);
  uint32_t version = 0;
  return take(in, version) && version == kVersion ? take_names(in) : std::nullopt;
}

Names load_names(ledger::Ledger& ledger) {
  Names all;
  for (const ledger::Attachment& attachment : ledger.attachments) {
    if (attachment.name != kAttachmentName) continue;
    Bytes in = ledger::as_bytes(attachment.bytes);
    uint32_t version = 0;
    std::optional<Names> names = names_from_bytes(attachment.bytes);
    if (!names) {
      take(in, version);
      ledger.warnings.push_back(cat("the function names in the ledger are ",
                                    version > kVersion ? "from a newer heapledger" : "damaged",
                                    ", so they were sought in the binaries again"));
      continue;
    }
    merge_names(all, *std::move(names));
  }
  return all;
}

std::string names_to_bytes(const Names& names) {
  std::string out;
  put(out, kVersion);
  put(out, names.size());
  for (const auto& [key, module] : names) {
    put(out, key);
    put(out, module);
    put(out, module.strings);
    put(out, module.embedded);
    put(out, module.addresses);
  }
  for (const auto& [key, module] : names) put(out, module.version);
  for (const auto& [key, module] : names) {
    put(out, module.package.name);
    put(out, module.package.version);
  }
  return out;
}

void store_names(const Names& names, ledger::Ledger& ledger) {
  std::erase_if(ledger.attachments, [](const ledger::Attachment& attachment) {
    return attachment.name == kAttachmentName;
  });
  ledger.attachments.push_back({std::string(kAttachmentName), names_to_bytes(names)});
}

}  // namespace heapledger::analysis
