# Completion for fish. The program itself says what can come next.
function __pestle_complete
    set -l words (commandline --current-process --tokenize --cut-at-cursor)
    set -l current (commandline --current-token --cut-at-cursor)
    set -l lines ($words[1] __complete $words[2..] "$current" 2>/dev/null)
    set -l option (string match --regex -- '^--[^=]*=' "$current")
    set -l value (string replace --regex -- '^--[^=]*=' '' "$current")
    set -l candidates $lines[2..]
    switch "$lines[1]"
        case files
            set --append candidates (__fish_complete_path "$value")
        case folders
            set --append candidates (__fish_complete_directories "$value")
    end
    string join \n -- "$option"$candidates
end
complete --command pestle --no-files --arguments '(__pestle_complete)'
