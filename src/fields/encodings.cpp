// An encoding's config is read as a tree, which is then laid out as a list of parts.

#include "fields/encodings.h"

#include <algorithm>
#include <numeric>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "fields/grids.h"

namespace treadle::fields {
namespace {

using Kind = Part::Kind;

constexpr int max_parts = 4096;
constexpr int max_frequencies = 32;

enum class Reduction : uint8_t { concatenation, sum, product };

struct Node {
  int input = 0;  // the first, among its parent's
  int64_t width = 0;
  int alignment = 1;       // of its first column in a concatenation
  int64_t part_count = 0;  // with its children's

  // Either parts side by side, with their padding,
  std::vector<Part> parts;
  float filler = 1;
  bool filler_first = false;
  // or children.
  std::vector<Node> children;
  Reduction reduction = Reduction::concatenation;
};

struct Request {
  Settings& settings;
  int dims;
  bool legacy_indexing;
};

Node node_of(const Request& request);

int64_t width_of(const Part& part) {
  if (part.kind == Kind::harmonics) return int64_t{part.count} * part.count;
  return part.kind == Kind::level ? part.count : int64_t{part.dims} * part.count;
}

Node leaf_of(std::vector<Part> parts) {
  Node node{.part_count = std::ssize(parts), .parts = std::move(parts)};
  for (const Part& part : node.parts) node.width += width_of(part);
  return node;
}

Part part_of(Kind kind, int dims, int64_t count) {
  return {.kind = kind, .dims = dims, .count = static_cast<int>(count)};
}

int64_t frequencies_in(Settings& settings) {
  return settings.integer("n_frequencies", 12, 0, max_frequencies);
}

Node read_identity(const Request& request) {
  Part part = part_of(Kind::identity, request.dims, 1);
  part.scale = static_cast<float>(request.settings.number("scale", 1));
  part.offset = static_cast<float>(request.settings.number("offset", 0));
  return leaf_of({part});
}

Node read_empty(const Request& /*request*/) {
  return {};
}

Node read_frequency(const Request& request) {
  return leaf_of({part_of(Kind::frequency, request.dims, 2 * frequencies_in(request.settings))});
}

Node read_triangle_wave(const Request& request) {
  return leaf_of({part_of(Kind::triangle, request.dims, frequencies_in(request.settings))});
}

Node read_one_blob(const Request& request) {
  return leaf_of(
      {part_of(Kind::blob, request.dims, request.settings.integer("n_bins", 16, 1, max_columns))});
}

Node read_harmonics(const Request& request) {
  Settings& settings = request.settings;
  if (request.dims != 3) {
    settings["otype"].reject(
        fmt::format("is SphericalHarmonics, which takes 3 dimensions, not {}", request.dims));
  }
  Node node = leaf_of({part_of(Kind::harmonics, 3, settings.integer("degree", 4, 1, max_degree))});
  node.filler_first = !settings.flag("padding_last", false);
  return node;
}

// Neural radiance caching's: a position, two angles twice and a roughness, and the rest.
Node read_nrc(const Request& request) {
  if (request.dims < 8) {
    request.settings["otype"].reject(
        fmt::format("is NRC, which takes 8 dimensions or more, not {}", request.dims));
  }
  std::vector parts{part_of(Kind::triangle, 3, frequencies_in(request.settings)),
                    part_of(Kind::blob, 5, request.settings.integer("n_bins", 4, 1, max_columns)),
                    part_of(Kind::identity, request.dims - 8, 1)};
  parts[1].input = 3;
  parts[2].input = 8;
  return leaf_of(std::move(parts));
}

Node grid_of(const Request& request, std::string_view type) {
  Node node = leaf_of(read_grid(request.settings, type, request.dims, request.legacy_indexing));
  node.alignment = node.parts.front().count;
  node.filler = 0;
  return node;
}

// How many of a composite's inputs no child counts, or -1 if children choose where they begin.
int64_t unclaimed_dims(const Json& nested, int dims) {
  int64_t left = dims;
  for (const Json& child : nested.elements()) {
    if (!child["dims_to_encode_begin"].is_null()) return -1;
    left -= Settings(child).integer("n_dims_to_encode", 0, 0, max_columns);
  }
  if (left < 0) nested.reject(fmt::format("encodes {} dimensions, but has {}", dims - left, dims));
  return left;
}

std::vector<Node> read_children(const Request& request) {
  const Json nested = request.settings["nested"];
  if (nested.size() == 0) nested.reject("must be a list of encodings");
  int64_t unclaimed = unclaimed_dims(nested, request.dims);
  int64_t input = 0;
  int64_t parts = 0;
  std::vector<Node> children;
  for (const Json& config : nested.elements()) {
    Settings settings(config);
    const Json given = settings["n_dims_to_encode"];
    if (given.is_null() && unclaimed < 0) {
      given.reject("may be left out once, and only if no \"dims_to_encode_begin\" is given");
    }
    input = settings.integer("dims_to_encode_begin", input, 0, request.dims);
    const int64_t dims =
        settings.integer("n_dims_to_encode", given.is_null() ? std::exchange(unclaimed, -1) : 0, 0,
                         request.dims - input);
    if (dims == 0) continue;
    children.push_back(node_of({settings, static_cast<int>(dims), request.legacy_indexing}));
    children.back().input = static_cast<int>(input);
    input += dims;
    parts += children.back().part_count;
    if (parts > max_parts) {
      nested.reject(fmt::format("has over {} encodings and levels", max_parts));
    }
  }
  return children;
}

Node read_composite(const Request& request) {
  static constexpr std::pair<std::string_view, Reduction> reductions[] = {
      {"Concatenation", Reduction::concatenation},
      {"Sum", Reduction::sum},
      {"Product", Reduction::product}};
  Node node{.children = read_children(request),
            .reduction = request.settings.choice("reduction", "Concatenation", reductions)};
  for (const Node& child : node.children) {
    node.alignment = std::lcm(node.alignment, child.alignment);
    node.part_count += child.part_count + 1;
  }
  for (const Node& child : node.children) {
    if (node.reduction == Reduction::concatenation) {
      node.width = round_up(node.width, child.alignment) + child.width;
    } else if (child.width == node.children.front().width) {
      node.width = round_up(child.width, node.alignment);
    } else {
      request.settings["reduction"].reject(
          fmt::format("needs encodings of one width, not of {} and {}", node.children.front().width,
                      child.width));
    }
  }
  return node;
}

Node node_of(const Request& request) {
  using Reader = Node (*)(const Request&);
  constexpr Reader read_hash_grid = [](const Request& given) { return grid_of(given, "Hash"); };
  static constexpr std::pair<std::string_view, Reader> readers[] = {
      {"Composite", read_composite},
      {"DenseGrid", [](const Request& given) { return grid_of(given, "Dense"); }},
      {"Empty", read_empty},
      {"Frequency", read_frequency},
      {"Grid", read_hash_grid},
      {"HashGrid", read_hash_grid},
      {"Identity", read_identity},
      {"NRC", read_nrc},
      {"OneBlob", read_one_blob},
      {"OneBlobFrequency", read_nrc},
      {"SphericalHarmonics", read_harmonics},
      {"TiledGrid", [](const Request& given) { return grid_of(given, "Tiled"); }},
      {"TriangleWave", read_triangle_wave},
  };
  Node node = request.settings.choice("otype", "OneBlob", readers)(request);
  request.settings.warn_of_unknown_keys("this encoding");
  return node;
}

class Layout {
 public:
  Layout(const Json& config, int input_dims) : config_(config) { field_.input_dims = input_dims; }

  Architecture finish(const Node& root, int64_t width) && {
    place(root, 0, new_columns(width), static_cast<int>(width));
    field_.output_dims = field_.encoded_width = static_cast<int>(width);
    return std::move(field_);
  }

 private:
  int new_columns(int64_t count) {
    if (field_.column_count + count > max_columns) {
      config_.reject(fmt::format("has more than {} columns", max_columns));
    }
    return std::exchange(field_.column_count, field_.column_count + static_cast<int>(count));
  }

  void add(Part part) {
    part.first = field_.encoding_parameters;
    field_.encoding_parameters += int64_t{part.size} * part.count;
    if (part.count > 0) field_.parts.push_back(part);
  }

  // Fills `width` columns, which are at least the node's own.
  void place(const Node& node, int input, int column, int width) {
    input += node.input;
    if (node.children.empty()) return place_leaf(node, input, column, width);
    if (node.reduction == Reduction::concatenation) return place_row(node, input, column, width);
    const auto runs = static_cast<int>(node.children.size());
    const int first = new_columns(int64_t{runs} * width);
    for (int run = 0; run < runs; ++run) {
      place(node.children[run], input, first + run * width, width);
    }
    add({node.reduction == Reduction::sum ? Kind::sum : Kind::product, first, runs, column, width});
  }

  // Each child is padded up to the next one's alignment, and the last up to the end.
  void place_row(const Node& node, int input, int column, int width) {
    int begin = 0;
    for (auto child = node.children.begin(); child != node.children.end(); ++child) {
      const int end = child + 1 == node.children.end()
                          ? width
                          : static_cast<int>(round_up(begin + child->width, child[1].alignment));
      place(*child, input, column + begin, end - begin);
      begin = end;
    }
  }

  void place_leaf(const Node& node, int input, int column, int width) {
    const int padding = width - static_cast<int>(node.width);
    add({.column = node.filler_first ? column : column + width - padding,
         .count = padding,
         .offset = node.filler});
    if (node.filler_first) column += padding;
    for (Part part : node.parts) {
      part.input += input;
      part.column = column;
      column += static_cast<int>(width_of(part));
      if (part.dims > 0) add(part);
    }
  }

  const Json& config_;
  Architecture field_;
};

}  // namespace

Architecture read_encoding(const Json& config, int input_dims, int alignment,
                           bool legacy_indexing) {
  Settings settings(config);
  const Node root = node_of({settings, input_dims, legacy_indexing});
  return Layout(config, input_dims).finish(root, round_up(root.width, alignment));
}

}  // namespace treadle::fields
