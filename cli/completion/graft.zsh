#compdef graft
_graft() {
  local -a offers=(${(f)"$(${~words[1]} completion zsh --after "${words[2,CURRENT]}" 2>/dev/null)"})
  (($#offers)) && compadd -a offers || _files
}
if [[ $funcstack[1] == _graft ]]; then _graft; else compdef _graft graft; fi
