#pragma once

// All of Treadle's public headers.

#include "treadle/convert.h"
#include "treadle/encoder.h"
#include "treadle/error.h"
#include "treadle/generator.h"
#include "treadle/info.h"
#include "treadle/log.h"
#include "treadle/options.h"
#include "treadle/profiler.h"
#include "treadle/result.h"
#include "treadle/tensor.h"
#include "treadle/tokenizer.h"
#include "treadle/transcriber.h"
#include "treadle/transcript.h"
#include "treadle/translator.h"
