#!/usr/bin/env bash
# Compiles and vets each Go block of each Markdown page, and checks its relative links.
#
# A block is a whole file, or top-level declarations with their imports. It may
# import what any module of this repository requires, and no internal package.
set -euo pipefail
cd "$(dirname "$0")/.."

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
pages=()
while IFS= read -r page; do
	pages+=("${page#./}")
done < <(find . -name '.?*' -prune -o -name testdata -prune -o -name '*.md' -print | sort)

# prose PAGE prints the page with its code blocks blanked.
prose() {
	awk '/^ *```/ { fenced = !fenced; print ""; next } { print fenced ? "" : $0 }' "$1"
}

# anchors PAGE prints the name that GitHub gives to each heading.
anchors() {
	prose "$1" | sed -n -E 's/^#+ +//p' | tr '[:upper:]' '[:lower:]' | sed -E 's/[^[:alnum:] _-]//g; s/ /-/g'
}

# links PAGE prints LINE:TARGET for each inline link, image and link definition.
links() {
	# shellcheck disable=SC2016 # the backquotes are Markdown's
	prose "$1" | sed -E 's/`[^`]*`//g' | { grep -n -o -E '\]\([^) ]+|^\[[^]]+\]: +[^ ]+' || true; } |
		sed -E 's/:(\]\(|\[[^]]+\]: +)/:/'
}

status=0
for page in "${pages[@]}"; do
	while IFS=: read -r line link; do
		[[ $link == *:* ]] && continue # it has a scheme
		file=${link%%#*}
		target=$page
		[[ -z $file ]] || target=$(dirname "$page")/$file
		if [[ ! -e $target ]]; then
			echo "$page:$line: no such file: $link" >&2
			status=1
		elif [[ $link == *'#'* && $target == *.md ]] && ! grep -qxF -- "${link#*#}" <(anchors "$target"); then
			echo "$page:$line: no such heading: $link" >&2
			status=1
		fi
	done < <(links "$page")
done

# Each block becomes a package. Its line directive makes errors point into the page.
awk -v work="$work" -v root="$PWD" '
	/^ *```go *$/ { start = FNR + 1; code = ""; header = "package block\n"; next }
	start && /^ *```/ {
		dir = work "/block" ++blocks
		system("mkdir \"" dir "\"")
		printf "%s\n//line %s/%s:%d\n%s", header, root, FILENAME, start, code >(dir "/block.go")
		close(dir "/block.go")
		start = 0
	}
	start { code = code $0 "\n"; if ($1 == "package") header = "" }
	END { print blocks + 0 " Go blocks in " ARGC - 1 " pages"; exit !blocks }
' "${pages[@]}"

root=$PWD
cd "$work"
export GOWORK=$work/go.work
go mod init example.com/blocks 2>/dev/null
go work init . "$root" "$root/bench" "$root/examples/taskflow"
go build ./... && go vet ./... || status=1
exit $status
