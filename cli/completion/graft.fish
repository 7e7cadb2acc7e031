function __graft_offers
    set -l words (commandline -opc) (commandline -ct)
    $words[1] completion fish --after "$words[2..]" 2>/dev/null
end
complete -c graft -a '(__graft_offers)'
