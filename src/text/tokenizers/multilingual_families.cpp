// Translation tokenizers that put a language's token beside each text.

#include <fmt/core.h>

#include "text/tokenizers/families.h"
#include "text/tokenizers/unigram_parts.h"

namespace treadle::tokenizers {
namespace {

// These are in the order of their ids. mBART-50 has the second list after the first.
constexpr std::string_view mbart_codes =
    "ar_AR cs_CZ de_DE en_XX es_XX et_EE fi_FI fr_XX gu_IN hi_IN it_IT ja_XX kk_KZ ko_KR lt_LT "
    "lv_LV my_MM ne_NP nl_XX ro_RO ru_RU si_LK tr_TR vi_VN zh_CN ";
constexpr std::string_view mbart50_codes =
    "af_ZA az_AZ bn_IN fa_IR he_IL hr_HR id_ID ka_GE km_KH mk_MK ml_IN mn_MN mr_IN pl_PL ps_AF "
    "pt_XX sv_SE sw_KE ta_IN te_IN th_TH tl_XX uk_UA ur_PK xh_ZA gl_ES sl_SI ";
constexpr std::string_view m2m_codes =
    "af am ar ast az ba be bg bn br bs ca ceb cs cy da de el en es et fa ff fi fr fy ga gd gl gu "
    "ha he hi hr ht hu hy id ig ilo is it ja jv ka kk km kn ko lb lg ln lo lt lv mg mk ml mn mr "
    "ms my ne nl no ns oc or pa pl ps pt ro ru sd si sk sl so sq sr ss su sv sw ta th tl tn tr "
    "uk ur uz vi wo xh yi yo zh zu ";
constexpr std::string_view wmt21_codes = "en ha is ja cs ru zh de ";

// Each ends with a space.
std::vector<std::string> codes_in(std::string_view list) {
  std::vector<std::string> codes;
  for (; !list.empty(); list.remove_prefix(codes.back().size() + 1)) {
    codes.emplace_back(list.substr(0, list.find(' ')));
  }
  return codes;
}

struct LanguageFrame {
  std::string usual_source;
  bool leads = true;      // or else it follows the end token
  std::string wrapper{};  // goes on both sides of a code
};

// The frame in tokenizer.json is that of whatever text was encoded last, so the settings decide.
void set_frames(Pipeline& pipeline, const Settings& settings, const LanguageFrame& form) {
  const int32_t end = pipeline.at(settings.token("eos_token"));
  const auto frame_of = [&](const std::string& code) {
    const int32_t language = pipeline.at(form.wrapper + code + form.wrapper);
    return form.leads ? Frame{{language}, {end}} : Frame{{}, {end, language}};
  };
  const std::string source = settings["src_lang"].value_or(form.usual_source);
  pipeline.frame = frame_of(source);
  pipeline.target_frame = frame_of(settings["tgt_lang"].value_or(source));
}

Pipeline load_like_mbart(Sources& sources, bool fifty) {
  Settings& settings = sources.settings;
  set_roberta_tokens(settings);
  const std::vector<std::string> codes =
      codes_in(fmt::format("{}{}", mbart_codes, fifty ? mbart50_codes : ""));
  UnigramParts parts;
  if (sources.file.is_null()) {
    parts = read_fairseq_parts(sources);
    for (const std::string& code : codes) parts.vocabulary.append(code);
    parts.vocabulary.append(settings.token("mask_token"));
  } else {
    parts = read_unigram_parts(sources.file);
  }
  for (const std::string& code : codes) settings.add_default_token({.content = code});
  if (fifty) add_space_merger(parts, /*trims=*/true);
  Pipeline pipeline = build_unigram(std::move(parts), {}, sources, /*splits_first=*/!fifty);
  set_frames(pipeline, settings, {.usual_source = "en_XX", .leads = fifty});
  return pipeline;
}

}  // namespace

Pipeline load_mbart(Sources& sources) {
  return load_like_mbart(sources, /*fifty=*/false);
}

Pipeline load_mbart50(Sources& sources) {
  return load_like_mbart(sources, /*fifty=*/true);
}

Pipeline load_nllb(Sources& sources) {
  Settings& settings = sources.settings;
  set_roberta_tokens(settings);
  Pipeline pipeline = load_as_described(sources);
  set_frames(pipeline, settings,
             {.usual_source = "eng_Latn", .leads = !settings["legacy_behaviour"].value_or(false)});
  return pipeline;
}

Pipeline load_m2m100(Sources& sources) {
  Settings& settings = sources.settings;
  settings.set_default_tokens({{"bos_token", "<s>"},
                               {"eos_token", "</s>"},
                               {"unk_token", "<unk>"},
                               {"pad_token", "<pad>"}});
  const auto vocabulary = std::make_shared<Vocabulary>(
      Vocabulary::from_json(Json::read(sources.folder / "vocab.json")));
  const bool is_wmt21 = settings["language_codes"].value_or<std::string>("") == "wmt21";
  for (const std::string& code : codes_in(is_wmt21 ? wmt21_codes : m2m_codes)) {
    const std::string token = "__" + code + "__";
    if (vocabulary->find(token) == no_id) vocabulary->append(token);
    settings.add_default_token({.content = token});
  }
  Pipeline pipeline{
      .segmenter = marian_segmenter(sources.folder / "sentencepiece.bpe.model", vocabulary,
                                    settings.token("unk_token")),
      .vocabulary = vocabulary,
      .decoders = {piece_replacer(literal_pattern(std::string(space_sign)), " "), text_trimmer()}};
  add_tokens(pipeline, sources);
  add_space_cleaners(pipeline, sources);
  set_frames(pipeline, settings, {.usual_source = "en", .wrapper = "__"});
  return pipeline;
}

}  // namespace treadle::tokenizers
