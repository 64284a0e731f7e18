// One pure function for each family, from its config and weights to its graph.
#pragma once

#include "models/layers/blocks.hpp"

namespace pestle::models {

Decoder deepseek_v3(const Source& source);
Decoder gemma3(const Source& source);
Decoder gemma3_text(const Source& source);
Decoder gemma4(const Source& source);
Decoder gemma4_text(const Source& source);
Decoder glm4_moe_lite(const Source& source);
Decoder gpt2(const Source& source);
Decoder gpt_oss(const Source& source);
Decoder granite(const Source& source);
Decoder granite_hybrid(const Source& source);
Decoder idefics3(const Source& source);
Decoder lfm2(const Source& source);
Decoder lfm2_moe(const Source& source);
Decoder lfm3(const Source& source);
Decoder llama(const Source& source);
Decoder ministral3(const Source& source);
Decoder mistral(const Source& source);
Decoder mistral3(const Source& source);
Decoder phi3(const Source& source);
Decoder qwen2(const Source& source);
Decoder qwen3(const Source& source);
Decoder qwen3_5(const Source& source);
Decoder qwen3_5_moe(const Source& source);
Decoder qwen3_5_moe_text(const Source& source);
Decoder qwen3_5_text(const Source& source);
Decoder qwen3_moe(const Source& source);
Decoder qwen3_next(const Source& source);
Decoder qwen3_vl(const Source& source);
Decoder qwen3_vl_text(const Source& source);
Decoder smollm3(const Source& source);

}  // namespace pestle::models
