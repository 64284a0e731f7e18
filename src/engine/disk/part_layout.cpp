#include "engine/disk/part_layout.hpp"

#include <fmt/core.h>

#include <map>
#include <utility>

#include "compiler/cache_layout.hpp"
#include "ir/descriptor.hpp"
#include "ir/signature.hpp"

namespace pestle::engine {

PartLayout::PartLayout(const compiler::Plan& plan, const device::Device& device) {
  const compiler::CacheLayout layout =
      compiler::lay_out_cache(plan.optimized, plan.page_shape, device, plan.options.cache_type);
  for (const auto& [layer, cache] : layout.layers) {
    const std::int64_t window_group = cache.group - plan.page_shape.lasting_groups;
    add(window_group < 0 ? Part::lasting : Part::window,
        {window_group < 0 ? cache.group : window_group, cache.offset,
         device.cache_bytes_per_page(cache.type, cache.heads, cache.head_size)});
  }
  std::map<std::pair<int, ir::Op>, std::int64_t> block_counts;
  for (const ir::Value& node : ir::Signature(plan.optimized).states) {
    const ir::Descriptor& operation = descriptor(node->op);
    if (operation.state != nullptr)
      block_counts[{operation.layer(*node), node->op}] = operation.state(*node).blocks;
  }
  for (const auto& [key, count] : block_counts) {
    const auto& [first, bytes, per_frame] = layout.states.at(key).state;
    for (std::int64_t block = first; block < first + count; ++block)
      add(Part::checkpoint, {block / per_frame, block % per_frame * bytes, bytes});
  }
}

void PartLayout::add(Part part, Extent extent) {
  std::vector<Extent>& all = extents_[static_cast<std::size_t>(part)];
  if (!all.empty() && all.back().frame == extent.frame &&
      all.back().offset + all.back().bytes == extent.offset) {
    all.back().bytes += extent.bytes;
  } else {
    all.push_back(extent);
  }
}

std::int64_t PartLayout::bytes(Part part) const {
  std::int64_t sum = 0;
  for (const Extent& extent : extents(part)) sum += extent.bytes;
  return sum;
}

std::string PartLayout::describe() const {
  std::string text;
  for (const std::vector<Extent>& part : extents_) {
    for (const auto& [frame, offset, bytes] : part) text += fmt::format("{} {} {},", frame, offset, bytes);
    text += '\n';
  }
  return text;
}

}  // namespace pestle::engine
