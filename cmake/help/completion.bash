
# Completes `kiln` and `kiln-run`. Where it offers nothing, bash offers the names of files.
_kiln() {
  local word=$2 previous=$3 command=${1##*/} choices=
  [[ $command == kiln-run ]] || command=${COMP_WORDS[1]}
  if [[ ${1##*/} == kiln ]] && ((COMP_CWORD == 1)); then
    choices="$_kiln_commands --help --version"
  elif [[ -z $command ]]; then
    return
  elif [[ -n ${_kiln_values["$command $previous"]-} ]]; then
    choices=${_kiln_values["$command $previous"]}
    [[ $choices == *'|'* ]] || choices=
  elif [[ $word == -* ]]; then
    choices=${_kiln_options[$command]-}
  elif ((COMP_CWORD == 2)); then
    choices=${_kiln_operands[$command]-}
  fi
  # shellcheck disable=SC2207
  COMPREPLY=($(compgen -W "${choices//|/ }" -- "$word" || true))
}
complete -o default -F _kiln kiln kiln-run
