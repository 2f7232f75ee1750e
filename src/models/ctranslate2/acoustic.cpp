// These files hold neither strides nor activations, which are those of the published models. The
// first conversions of Wav2Vec2 hold only its Transformer.

#include "models/ctranslate2/acoustic.h"

#include "core/errors.h"
#include "models/acoustic_model.h"
#include "models/config.h"
#include "models/ctranslate2/sizes.h"
#include "models/ctranslate2/stack_loader.h"
#include "models/ctranslate2/stored_matrix.h"
#include "models/positions.h"
#include "ops/rows.h"
#include "treadle/views.h"

namespace treadle::ctranslate2 {
namespace {

constexpr int64_t first_stride = 5;
constexpr int64_t later_stride = 2;
constexpr const char* first_distances =
    "encoder/encoder_layers_0/enc_attn/relative_asymmetric_position_keys";

// The scopes "<stem>_0/" and on, as far as they have the variable `probe`.
std::vector<std::string> numbered_scopes(const ModelFile& file, std::string_view stem,
                                         const char* probe) {
  std::vector<std::string> scopes;
  while (std::ssize(scopes) < max_layers) {
    std::string next = fmt::format("{}_{}/", stem, scopes.size());
    if (!file.has(next + probe)) break;
    scopes.push_back(std::move(next));
  }
  return scopes;
}

std::vector<std::string> conformer_scopes(const ModelFile& file) {
  return numbered_scopes(file, "encoder/encoder_layers", "enc_attn/linear_0/weight");
}

// [outputs, channels, taps]
Shape filter_shape(const ModelFile& file, const std::string& scope) {
  const Tensor& filters = file.at(scope + "/weight");
  if (filters.rank() != 3 || filters.element_count() == 0 || filters.size(2) > max_config_size) {
    file.reject(scope + "/weight", "must be filters");
  }
  return filters.shape();
}

// Returns the width of its frames.
int64_t load_waveform(WeightReader& reader, AcousticModel& model) {
  std::vector<std::string> scopes =
      numbered_scopes(reader.file(), "encoder/feat_layer", "conv/weight");
  scopes.insert(scopes.begin(), "encoder/feat_layer0/");
  WaveformEncoder& encoder = model.waveform.emplace();
  int64_t channels = 1;
  for (const std::string& scope : scopes) {
    const bool first = encoder.layers.empty();
    const Shape shape = filter_shape(reader.file(), scope + "conv");
    encoder.layers.push_back(
        {reader.convolution(scope + "conv", {shape[0], channels, shape[2]},
                            first ? WeightType::float32 : reader.sensitive_type()),
         shape[2], first ? first_stride : later_stride,
         reader.norm(scope + "layer_norm", shape[0])});
    channels = shape[0];
  }
  return channels;
}

PositionConvolution load_positions(WeightReader& reader, int64_t width) {
  const std::string scope = "encoder/pos_conv_embed/conv";
  const Shape shape = filter_shape(reader.file(), scope);
  if (width % shape[1] != 0) reader.file().reject(scope, "has groups that don't divide the width");
  return {reader.host_floats(scope + "/weight", {width, shape[1], shape[2]}),
          reader.host_floats(scope + "/bias", {width}), Activation::gelu, reader.sensitive_type(),
          reader.device()};
}

// Loads the parts of Wav2Vec2-BERT's layers.
struct Conformer {
  WeightReader& reader;
  const ModelSpec& spec;

  Norm norm(const std::string& scope) const { return reader.norm(scope, spec.width); }

  Linear filters(const std::string& scope, int64_t outputs, int64_t taps) const {
    return reader.convolution(scope, {outputs, spec.width, taps}, reader.sensitive_type());
  }

  FeedForward feed_forward(const std::string& scope, Activation activation) const {
    const int64_t inner = matrix_shape(reader.stored(), scope + "/linear_0/weight")[0];
    return {reader.linear(scope + "/linear_0", inner, spec.width),
            reader.linear(scope + "/linear_1", spec.width, inner), activation};
  }

  SelfAttention attention(const std::string& scope) const {
    const int64_t size = spec.width / spec.heads;
    SelfAttention layer{
        .project = reader.linear(scope + "/linear_0", 3 * spec.width, spec.width, true),
        .output = reader.linear(scope + "/linear_1", spec.width, spec.width, true),
        .shape = {spec.heads, spec.heads, size, inverse_root(size)}};
    const std::string table = scope + "/relative_asymmetric_position_keys";
    if (!reader.file().has(table)) return layer;
    const int64_t rows = matrix_shape(reader.stored(), table)[0];
    if (rows > 2 * max_bucket_reach + 1) {
      reader.file().reject(table, fmt::format("may have up to {} rows", 2 * max_bucket_reach + 1));
    }
    const int64_t before = reader.integer(scope + "/relative_left_max_position").value_or(-1);
    if (before < 0 || before >= rows ||
        reader.integer(scope + "/relative_right_max_position") != rows - 1 - before) {
      reader.file().reject(table, "must have a row for each distance");
    }
    layer.relative = RelativeTables{.keys = reader.floats(table, {rows, size}), .before = before};
    return layer;
  }

  ConformerConvolution convolution(const std::string& in) const {
    const int64_t taps = filter_shape(reader.file(), in + "depthwise_conv")[2];
    const Tensor stored = reader.host_floats(in + "depthwise_conv/weight", {spec.width, 1, taps});
    return {filters(in + "pointwise_conv1", 2 * spec.width, 1),
            reader.place(to_float32(matrix_transpose(reshape(stored, {spec.width, taps})))),
            norm(in + "depthwise_layer_norm"), Activation::silu,
            filters(in + "pointwise_conv2", spec.width, 1)};
  }

  ConformerLayer layer(const std::string& in) const {
    return {norm(in + "ffn1_layer_norm"), feed_forward(in + "ffn1", Activation::silu),
            norm(in + "attn_layer_norm"), {attention(in + "attn")},
            norm(in + "conv_layer_norm"), convolution(in + "conv_"),
            norm(in + "ffn2_layer_norm"), feed_forward(in + "ffn2", Activation::silu),
            norm(in + "final_layer_norm")};
  }

  ReductionLayer reduction(const std::string& in) const {
    const int64_t taps = filter_shape(reader.file(), in + "attn_conv")[2];
    return {taps,
            later_stride,
            norm(in + "residual_layer_norm"),
            filters(in + "residual_conv", 2 * spec.width, taps),
            norm(in + "attn_layer_norm"),
            filters(in + "attn_conv", 2 * spec.width, taps),
            attention(in + "attn_layer"),
            norm(in + "ffn_layer_norm"),
            feed_forward(in + "ffn", Activation::relu)};
  }
};

}  // namespace

void describe_acoustic(const StoredModel& stored, ModelSpec& spec) {
  const ModelFile& file = stored.file;
  spec.ctc = spec.relative_positions = true;
  if (stored.kind == Kind::wav2vec2) {
    spec.encoder_layers = count_layers(file, "encoder");
    spec.width = stack_width(stored, "encoder");
    spec.heads = count_heads(file, "encoder");
  } else {
    spec.encoder_layers = std::ssize(conformer_scopes(file));
    spec.width = matrix_shape(stored, "encoder/encoder_layers_0/enc_attn/linear_0/weight")[1];
    // The file doesn't count the heads, but its table of distances is as wide as one.
    const int64_t head_size = matrix_shape(stored, first_distances)[1];
    if (spec.width % head_size != 0) file.reject(first_distances, "must be as wide as a head");
    spec.heads = spec.width / head_size;
  }
  const std::string head = "encoder/lm_head/weight";
  spec.vocabulary_size =
      file.has(head) ? matrix_shape(stored, head)[0] : file.integer("vocab_size").value_or(0);
}

void load_acoustic(WeightReader& reader, Model& model) {
  const ModelFile& file = reader.file();
  const ModelSpec& spec = model.spec;
  AcousticModel acoustic{.device = model.device, .input_width = spec.width};
  const bool conforms = reader.stored().kind == Kind::wav2vec2_bert;
  if (const std::string projection = "encoder/fp_projection"; file.has(projection + "/weight")) {
    const int64_t features = conforms ? matrix_shape(reader.stored(), projection + "/weight")[1]
                                      : load_waveform(reader, acoustic);
    acoustic.input_width = conforms ? features : 1;
    acoustic.feature_norm = reader.norm("encoder/fp_layer_norm", features);
    acoustic.feature_projection = reader.linear(projection, spec.width, features, true);
    if (!conforms) acoustic.position_convolution = load_positions(reader, spec.width);
  }
  if (!conforms) acoustic.transformer = load_stack(reader, "encoder", Activation::gelu);
  if (conforms) {
    const Conformer parts{reader, spec};
    for (const std::string& scope : conformer_scopes(file)) {
      acoustic.conformer_layers.push_back(parts.layer(scope + "enc_"));
    }
    for (const std::string& scope :
         numbered_scopes(file, "encoder/adapter_layers", "adpt_attn_conv/weight")) {
      acoustic.reduction_layers.push_back(parts.reduction(scope + "adpt_"));
    }
  }
  if (file.has("encoder/lm_head/weight")) {
    acoustic.head = reader.linear("encoder/lm_head", spec.vocabulary_size, spec.width, true);
  }
  reader.pass_over("vocab_size");
  acoustic.check_frames(file.origin);
  model.acoustic = std::make_shared<const AcousticModel>(std::move(acoustic));
}

}  // namespace treadle::ctranslate2
