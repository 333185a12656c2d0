#include "analysis/profile/ownership.h"

#include <algorithm>
#include <optional>
#include <span>

namespace heapledger::analysis {
namespace {

Owner owner_at(const Stack& stack, size_t position) {
  return {stack[position]->scope, position, is_inferred(stack[position]->evidence)};
}

}  // namespace

Owner owner_of_bytes(const Stack& stack) {
  std::optional<size_t> helper;  // These two are the outermost so far.
  std::optional<size_t> plumbing;
  bool has_system = false;
  for (size_t position = 0; position < stack.size(); ++position) {
    const Frame& frame = *stack[position];
    if (frame.role == FrameRole::kOwner) return owner_at(stack, position);
    // What the loader calls is a library setting itself up, whoever caused it to be loaded.
    if (frame.role == FrameRole::kLoader && (helper || plumbing)) break;
    if (frame.role == FrameRole::kHelper) {
      helper = position;
    } else if (frame.role == FrameRole::kLoader || (frame.function->is_keeper && !helper)) {
      return {kSystemScope, position};
    } else if (frame.role == FrameRole::kPlumbing) {
      plumbing = position;
    }
    has_system |= frame.role == FrameRole::kSystem;
  }
  if (helper || plumbing) return owner_at(stack, helper ? *helper : *plumbing);
  return {has_system ? kSystemScope : kUnknownScope};
}

Owner owner_of_cut_stack(const Stack& stack) {
  const Owner owner = owner_of_bytes(stack);
  if (owner.scope != kSystemScope) return owner;
  const Frame& frame = *stack[owner.frame];
  return frame.role == FrameRole::kLoader || frame.function->is_keeper ? owner : Owner();
}

ScopeId library_of(const Stack& stack, const Owner& owner) {
  if (owner.scope == kSystemScope || owner.scope == kUnknownScope) return owner.scope;
  for (const Frame* frame : std::span(stack).first(owner.frame + 1)) {
    if (frame->library != kUnknownScope) return frame->library;
  }
  return owner.scope;
}

Import import_of(const Stack& stack) {
  Import found = Import::kOfPackage;
  for (const Frame* frame : stack) {
    if (frame->function->is_import) return found;
    if (frame->is_listed() && frame->scope == kAppScope) found = Import::kOfUsersCode;
  }
  return Import::kNone;
}

Owner owner_of_code(const Stack& stack) {
  const auto listed = std::ranges::find_if(stack, &Frame::is_listed);
  Owner owner =
      listed == stack.end() ? owner_of_bytes(stack) : owner_at(stack, listed - stack.begin());
  owner.was_running = true;
  return owner;
}

void find_chain(const Stack& stack, const Owner& owner, Chain& chain) {
  chain.assign(1, owner.scope);
  for (size_t position = owner.frame; position < stack.size(); ++position) {
    const Frame& frame = *stack[position];
    if (frame.is_listed() && frame.scope != chain.back()) chain.push_back(frame.scope);
  }
}

ScopeId caller_of_system(const Chain& chain) {
  const auto caller = std::ranges::find_if(chain, [](ScopeId id) { return id != kSystemScope; });
  return caller == chain.end() ? kSystemScope : *caller;
}

const Frame* user_frame(const Stack& stack) {
  const auto found = std::ranges::find_if(
      stack, [](const Frame* frame) { return frame->is_listed() && frame->scope == kAppScope; });
  return found == stack.end() ? nullptr : *found;
}

size_t entry_position(const Stack& stack, const Owner& owner) {
  size_t entry = owner.frame;
  for (size_t position = entry; position < stack.size(); ++position) {
    const Frame& frame = *stack[position];
    if (frame.role == FrameRole::kLoader ||
        (frame.role == FrameRole::kOwner && frame.scope != owner.scope))
      break;
    if (frame.is_listed() && frame.scope == owner.scope) entry = position;
  }
  return entry;
}

size_t operator_position(const Stack& stack, const Owner& owner) {
  if (stack.empty() || !stack[owner.frame]->function->is_allocator) return owner.frame;
  for (size_t position = owner.frame; position < stack.size(); ++position) {
    const Frame& frame = *stack[position];
    if (frame.role != FrameRole::kOwner || frame.function->is_allocator) continue;
    return frame.scope == owner.scope ? position : owner.frame;
  }
  return owner.frame;
}

const PoolRule* pool_of(const Stack& stack, const Owner& owner, std::string_view heap_name,
                        const ScopeRules& rules) {
  for (size_t position = 0; position < stack.size(); ++position) {
    const Frame& frame = *stack[position];
    if (!frame.function->is_in_pool && position != owner.frame) continue;
    const ledger::Module& file = *frame.module->file;
    for (const PoolRule& pool : rules.pools) {
      const bool is_its_code =
          pool.symbols.empty()
              ? position == owner.frame
              : frame.function->is_in_pool && matches_any(pool.symbols, frame.function->name);
      if (is_its_code && (pool.heaps.empty() || matches_any(pool.heaps, heap_name)) &&
          (pool.modules.empty() || matches_module(pool.modules, file.soname, file.path)))
        return &pool;
    }
  }
  return nullptr;
}

}  // namespace heapledger::analysis
