#pragma once

#include <filesystem>

#include "formats/json.h"
#include "text/tokenizers/pipeline.h"
#include "text/tokenizers/settings.h"

namespace treadle::tokenizers {

struct Sources {
  std::filesystem::path folder;
  Settings settings;
  Json file;  // tokenizer.json, or null
};

// Each builds what the Transformers class of that name builds: stages that are fixed by the class
// and the settings, around a vocabulary from tokenizer.json or else from the family's older files.
Pipeline load_bert(Sources& sources);
Pipeline load_camembert(Sources& sources);
Pipeline load_gpt2(Sources& sources);
Pipeline load_llama(Sources& sources);
Pipeline load_m2m100(Sources& sources);
Pipeline load_marian(Sources& sources);
Pipeline load_mbart(Sources& sources);
Pipeline load_mbart50(Sources& sources);
Pipeline load_nllb(Sources& sources);
Pipeline load_pegasus(Sources& sources);
Pipeline load_roberta(Sources& sources);
Pipeline load_t5(Sources& sources);
Pipeline load_whisper(Sources& sources);
Pipeline load_xlm_roberta(Sources& sources);
// For any other class, tokenizer.json gives the stages too.
Pipeline load_as_described(Sources& sources);

// Cuts text with a SentencePiece model, and numbers the pieces by `vocabulary`.
Segmenter marian_segmenter(const std::filesystem::path& model, const SharedVocabulary& vocabulary,
                           const std::string& unknown_token);

// Shared by the families that Fairseq trained.
void set_roberta_tokens(Settings& settings);

// The steps that they end with, once the vocabulary and the normalizers are in place.
void add_tokens(Pipeline& pipeline, const Sources& sources);
void add_space_cleaners(Pipeline& pipeline, const Sources& sources);
// The frame in tokenizer.json, or without that file, the one that the settings ask for.
Frame configured_frame(const Pipeline& pipeline, const Sources& sources);

}  // namespace treadle::tokenizers
