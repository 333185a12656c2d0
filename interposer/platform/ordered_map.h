// A map in order of address, as a treap in the arena. One thread uses it at a time. Values never
// move, and the memory of one that is erased goes to the next.
#pragma once

#include <cstdint>
#include <utility>

#include "interposer/platform/arena.h"

namespace heapledger {

template <class Value>
class OrderedMap {
 public:
  // These three return null if there is none.
  [[nodiscard]] Value* last_up_to(uintptr_t key) const {
    Value* found = nullptr;
    for (Node* node = root_; node != nullptr;
         node = node->key <= key ? node->higher : node->lower) {
      if (node->key <= key) found = &node->value;
    }
    return found;
  }

  [[nodiscard]] Value* first_from(uintptr_t key) const {
    Value* found = nullptr;
    for (Node* node = root_; node != nullptr; node = node->key < key ? node->higher : node->lower) {
      if (node->key >= key) found = &node->value;
    }
    return found;
  }

  [[nodiscard]] Value* find(uintptr_t key) {
    Node* node = *link_to(key);
    return node != nullptr ? &node->value : nullptr;
  }

  // The key must be new. Null when out of memory.
  Value* insert(uintptr_t key, const Value& value) {
    Node* node =
        spare_ != nullptr ? std::exchange(spare_, spare_->lower) : arena::allocate_array<Node>(1);
    if (node == nullptr) return nullptr;
    random_ = random_ * 1664525 + 1013904223;
    *node = {key, nullptr, nullptr, random_, value};
    Node** link = &root_;
    while (*link != nullptr && (*link)->priority > node->priority) {
      link = (*link)->key < key ? &(*link)->higher : &(*link)->lower;
    }
    Node** lower_end = &node->lower;
    Node** higher_end = &node->higher;
    for (Node* rest = std::exchange(*link, node); rest != nullptr;) {
      Node**& end = rest->key < key ? lower_end : higher_end;
      *end = rest;
      end = rest->key < key ? &rest->higher : &rest->lower;
      rest = std::exchange(*end, nullptr);
    }
    return &node->value;
  }

  // The key must be there.
  void erase(uintptr_t key) {
    Node** link = link_to(key);
    Node* node = *link;
    Node* lower = node->lower;
    Node* higher = node->higher;
    while (lower != nullptr && higher != nullptr) {
      if (lower->priority > higher->priority) {
        *link = lower;
        link = &lower->higher;
        lower = lower->higher;
      } else {
        *link = higher;
        link = &higher->lower;
        higher = higher->lower;
      }
    }
    *link = lower != nullptr ? lower : higher;
    node->lower = std::exchange(spare_, node);
  }

 private:
  struct Node {
    uintptr_t key;
    Node* lower;
    Node* higher;
    uint32_t priority;
    Value value;
  };

  Node** link_to(uintptr_t key) {
    Node** link = &root_;
    while (*link != nullptr && (*link)->key != key) {
      link = (*link)->key < key ? &(*link)->higher : &(*link)->lower;
    }
    return link;
  }

  Node* root_ = nullptr;
  Node* spare_ = nullptr;
  uint32_t random_ = 0;
};

}  // namespace heapledger
