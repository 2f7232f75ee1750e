#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "text/tokenizers/id_table.h"

namespace treadle::tokenizers {

// Finds the tokens that a text starts with.
class PrefixTree {
 public:
  void reserve(size_t nodes) { edges_.reserve(nodes); }

  void assign(std::string_view token, int32_t id) {
    int32_t node = 0;
    for (const char byte : token) {
      int32_t child = edges_.find(edge(node, byte));
      if (child == no_id) {
        child = static_cast<int32_t>(ids_.size());
        ids_.push_back(no_id);
        edges_.assign(edge(node, byte), child);
      }
      node = child;
    }
    ids_[node] = id;
  }

  // Calls visit(id, size in bytes), shortest token first.
  template <class Visit>
  void for_each_prefix(std::string_view text, const Visit& visit) const {
    int32_t node = 0;
    for (size_t size = 1; size <= text.size(); ++size) {
      node = edges_.find(edge(node, text[size - 1]));
      if (node == no_id) return;
      if (ids_[node] != no_id) visit(ids_[node], size);
    }
  }

 private:
  static uint64_t edge(int32_t node, char byte) {
    return IdTable::pair_key(node, static_cast<uint8_t>(byte));
  }

  IdTable edges_;
  std::vector<int32_t> ids_ = {no_id};  // by node; the root is node 0
};

}  // namespace treadle::tokenizers
