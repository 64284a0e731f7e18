#compdef pestle
# Completion for zsh. The program itself says what can come next.
_pestle() {
  local -a lines candidates
  local line found=1
  lines=("${(@f)$(${(Q)~words[1]} __complete "${(@Q)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)}")
  compset -P 1 '--*='
  for line in "${(@)lines[2,-1]}"; do
    candidates+=("${${line//:/\\:}/$'\t'/:}")
  done
  _describe pestle candidates && found=0
  case $lines[1] in
    files) _files && found=0 ;;
    folders) _files -/ && found=0 ;;
  esac
  return found
}

# This file is either the function's body, loaded from $fpath, or has been sourced.
if [[ $funcstack[1] == _pestle ]]; then
  _pestle "$@"
else
  compdef _pestle pestle
fi
