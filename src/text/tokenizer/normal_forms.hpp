// NFC, NFD, NFKC and NFKD.
#pragma once

#include "text/tokenizer/rewriter.hpp"

namespace pestle::text {

struct NormalForm {
  bool composed = false;
  bool compatible = false;
};

void normalize(NormalForm form, Rewriter& rewriter);

}  // namespace pestle::text
