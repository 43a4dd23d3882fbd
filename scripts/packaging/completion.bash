# Completion for bash, and for zsh after `autoload bashcompinit && bashcompinit`. It reads the program's own help.
# shellcheck shell=bash

_autotune() {
  local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]} program=${COMP_WORDS[0]} choices="" help
  if ((COMP_CWORD == 1)); then
    choices="--help --version $("$program" --help 2>/dev/null | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\) .*/\1/p')"
  else
    help=$("$program" "${COMP_WORDS[1]}" --help 2>/dev/null)
    if [[ $word == -* ]]; then
      choices=$(sed -n 's/^  \(-[a-z],\)\{0,1\}\(--[a-z-]*\).*/\2/p' <<<"$help")
    elif [[ $before == --target ]]; then
      choices="cpu cuda opencl"
    elif [[ $before =~ ^--[a-z-]+$ ]]; then
      choices=$(sed -n "s/^  $before \([^ ]*|[^ ]*\).*/\1/p" <<<"$help" | tr '|' ' ')
    fi
  fi
  # shellcheck disable=SC2207  # the choices have no spaces, and zsh has no mapfile
  COMPREPLY=($(compgen -W "$choices" -- "$word"))
}

complete -o default -F _autotune autotune
