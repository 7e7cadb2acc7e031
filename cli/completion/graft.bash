_graft() { mapfile -t COMPREPLY < <("$1" completion bash --after "${COMP_WORDS[*]:1:COMP_CWORD}" 2>/dev/null); }
complete -o default -F _graft graft
