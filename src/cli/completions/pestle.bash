# Completion for bash. The program itself says what can come next.
# shellcheck shell=bash
_pestle() {
  local words=() word lines current=${COMP_WORDS[COMP_CWORD]}
  # Bash splits words at = : and @, so the line is split again at spaces only.
  # shellcheck disable=SC2162 # A backslash keeps a space in its word.
  read -a words <<<"${COMP_LINE:0:COMP_POINT}."
  words[-1]=${words[-1]%.}
  # What bash will replace, and what comes before that in the value.
  current=${2-$current}
  local value=${words[-1]#--*=}
  local kept=${value%"$current"}
  [[ $kept != "$value" || -z $current ]] || kept=

  COMPREPLY=()
  mapfile -t lines < <("${words[0]/#\~\//$HOME/}" __complete "${words[@]:1}" 2>/dev/null)
  for word in "${lines[@]:1}"; do
    word=${word%%$'\t'*}
    COMPREPLY+=("${word#"$kept"}")
  done
  case ${lines[0]-} in
    files) compopt -o default 2>/dev/null ;;
    folders) compopt -o plusdirs 2>/dev/null ;;
  esac
  return 0
}
complete -F _pestle pestle
