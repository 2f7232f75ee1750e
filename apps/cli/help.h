#pragma once

// The summary at the top of each help page, and the examples at its foot.
namespace treadle::cli::help {

struct Page {
  const char* summary;
  const char* footer;
};

inline constexpr Page program{
    "Treadle runs Hugging Face Transformers checkpoints as they are, with no conversion step.",
    R"(Examples:
  echo "The house is wonderful." | treadle translate --model google-t5/t5-small --to de
  treadle transcribe talk.mp3 --format srt > talk.srt
  treadle generate "Once upon a time" --model openai-community/gpt2
  treadle embed lines.txt --model sentence-transformers/all-MiniLM-L6-v2
  treadle serve --model HuggingFaceTB/SmolLM2-135M-Instruct
  treadle fit photo.jpg --render fitted.png

A model is a folder, or a Hugging Face model as NAME or NAME@REVISION, which is downloaded once.
Results go to stdout, and progress and warnings to stderr.
Exit status: 0 done, 1 failed, 2 wrong usage, 130 interrupted.
`treadle COMMAND --help` lists a command's options.)"};

inline constexpr Page translate{"Translate or summarize text: a line in, a line out",
                                R"(Examples:
  echo "The house is wonderful." | treadle translate --model google-t5/t5-small --to de
  treadle translate news.txt --model google-t5/t5-small --to fr --beam-size 4 > news.fr.txt
  treadle translate articles.txt --model google-t5/t5-small --prompt "summarize: "

It also takes ct2-translator's flags, which `treadle translate --tokenized --help` lists.)"};

inline constexpr Page generate{"Continue a prompt, and print the new text as it comes",
                               R"(Examples:
  treadle generate "Once upon a time" --model openai-community/gpt2 --max-new-tokens 50
  treadle generate --model openai-community/gpt2 --temperature 0.8 --seed 1 < prompt.txt
  treadle generate "My favourite food is" --model openai-community/gpt2 --stop .)"};

inline constexpr Page chat{"Talk with a model: a line in, an answer out",
                           R"(Example:
  treadle chat --model HuggingFaceTB/SmolLM2-135M-Instruct --system "Answer in one sentence."

Ctrl-D ends it. Once the chat outgrows the model's context, its oldest turns are forgotten.)"};

inline constexpr Page serve{"Answer OpenAI's API over HTTP", R"(Examples:
  treadle serve --model HuggingFaceTB/SmolLM2-135M-Instruct
  treadle serve --model whisper-1=openai/whisper-small google-t5/t5-small --port 9000

Clients take http://127.0.0.1:8000/v1 as their base URL. SIGTERM lets the requests under way end.)"};

inline constexpr Page transcribe{"Turn audio or video into text or subtitles",
                                 R"(Examples:
  treadle transcribe talk.mp3
  treadle transcribe talk.mp4 --model openai/whisper-base --format srt --language en > talk.srt
  treadle transcribe interview.m4a --task translate
  treadle transcribe talks/*.mp3 --format txt,vtt --output-dir transcripts --skip-existing

A file that can't be read is reported, the rest are done, and the exit status is 1.)"};

inline constexpr Page embed{"Turn each line into a vector, printed as a JSON array",
                            R"(Example:
  treadle embed lines.txt --model sentence-transformers/all-MiniLM-L6-v2 > vectors.jsonl)"};

inline constexpr Page classify{"Print each line's label and scores, as JSON",
                               R"(Example:
  treadle classify reviews.txt --model distilbert/distilbert-base-uncased-finetuned-sst-2-english)"};

inline constexpr Page rerank{"Print the lines as JSON, those that answer a query best first",
                             R"(Example:
  treadle rerank notes.txt --query "When is it due?" --model cross-encoder/ms-marco-MiniLM-L6-v2)"};

inline constexpr Page score{
    "Print how likely a model finds each line, as JSON",
    R"(Each output line has "log_prob" (the natural log, summed over tokens), "perplexity", "token_ids"
and "log_probs".

Examples:
  treadle score sentences.txt --model openai-community/gpt2
  treadle score english.txt --target german.txt --model google-t5/t5-small --to de

It also takes ct2-translator's flags, which `treadle score --tokenized --help` lists.)"};

inline constexpr Page convert{
    "Save a model quantized, as a folder that is smaller and loads faster",
    R"(Examples:
  treadle convert openai-community/gpt2 --output gpt2-int8
  treadle convert openai/whisper-small --output whisper-small-int4 --compute-type int4

Every command takes the folder as its model, on any CPU.)"};

inline constexpr Page inspect{"Describe a model without loading it", R"(Example:
  treadle inspect google-t5/t5-small)"};

inline constexpr Page fit{"Fit a neural field to an image, and save it", R"(Examples:
  treadle fit photo.jpg --render fitted.png
  treadle fit photo.jpg --config config_hash.json --steps 5000 --output photo.safetensors)"};

inline constexpr Page render{"Draw a fitted image at any size", R"(Example:
  treadle render photo.field.safetensors --size 3000x --output large.png)"};

inline constexpr Page info{"Print the version, the instruction set and the devices",
                           "It also says why a GPU backend can't be used.\n"
                           "The variable TREADLE_CPU_ISA forces an instruction set."};

}  // namespace treadle::cli::help
