package cli

import (
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"pgexport/daemon/cmd/internal/exit"
)

// manual returns the sections of docs/reference/command.md by heading. One that is about
// several commands is there under each.
func manual(t *testing.T) map[string]string {
	page, err := os.ReadFile("../../../../docs/reference/command.md")
	if err != nil {
		t.Fatal(err)
	}
	sections := map[string]string{}
	for _, section := range strings.Split(string(page), "\n## ")[1:] {
		heading, text, _ := strings.Cut(section, "\n")
		for name := range strings.SplitSeq(heading, ", ") {
			sections[name] = text
		}
	}
	return sections
}

var flagRow = regexp.MustCompile("(?m)^\\| `--([a-z-]+)` \\| (?:`(.*?)` )?\\|")

// flagItem is a flag in a list, with its default after an equals sign.
var flagItem = regexp.MustCompile("(?m)^- `--([a-z-]+)(?:=(.*?))?` ")

// flagList is the paragraph of flags that need no row, and have no default.
var flagList = regexp.MustCompile("(?s)of the same name: (.*?)\n\n")

// flagTable returns the defaults of the flags in a section.
func flagTable(section string) map[string]string {
	defaults := map[string]string{}
	for _, flag := range regexp.MustCompile("`--([a-z-]+)`").FindAllStringSubmatch(flagList.FindString(section), -1) {
		defaults[flag[1]] = ""
	}
	for _, row := range slices.Concat(flagRow.FindAllStringSubmatch(section, -1), flagItem.FindAllStringSubmatch(section, -1)) {
		defaults[row[1]] = row[2]
	}
	return defaults
}

func TestManualHasEveryCommandAndFlag(t *testing.T) {
	sections := manual(t)
	// check refers to the start of serve's table.
	shared, _, _ := strings.Cut(sections["serve"], "| `--log-format`")
	sections["check"] += shared

	for _, command := range newParser(t.Context()).Model.Children {
		section, found := sections[command.Name]
		if !found {
			t.Errorf("the manual lacks %s", command.Name)
		}
		delete(sections, command.Name)

		defaults := map[string]string{}
		for _, flag := range command.Flags {
			defaults[flag.Name] = flag.Default
			if want := "PGEXPORT_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_")); !slices.Equal(flag.Envs, []string{want}) {
				t.Errorf("--%s has the variables %s, not %s", flag.Name, flag.Envs, want)
			}
		}
		documented := flagTable(section)
		if command.Name != "demo" { // the page says so once
			documented["database-url"] = ""
		}
		if diff := cmp.Diff(defaults, documented); diff != "" {
			t.Errorf("the flags of %s differ (-command +manual):\n%s", command.Name, diff)
		}
	}
	for heading := range sections {
		if heading == strings.ToLower(heading) {
			t.Errorf("there is no command %s", heading)
		}
	}
}

func TestManualHasEveryExitCode(t *testing.T) {
	var documented []int
	for _, row := range regexp.MustCompile(`(?m)^\| (\d+) \|`).FindAllStringSubmatch(manual(t)["Exit codes"], -1) {
		code, _ := strconv.Atoi(row[1])
		documented = append(documented, code)
	}
	if want := []int{0, exit.Failure, exit.Usage, exit.NotAllowed, exit.Job, exit.Interrupted, exit.ClosedPipe}; !slices.Equal(documented, want) {
		t.Errorf("the manual has the exit codes %v, not %v", documented, want)
	}
}

var (
	example   = regexp.MustCompile(`(?m)^\t?pgexport ([^|\n]*?)(?: [|>] .*)?$`)
	shellWord = regexp.MustCompile(`'[^']*'|(?:\$\(.*?\)|\S)+`)
)

func TestExamplesParse(t *testing.T) {
	sections := manual(t)
	for _, command := range newParser(t.Context()).Model.Children {
		if !example.MatchString(command.Detail) {
			t.Errorf("the help of %s has no example", command.Name)
		}
		for _, line := range example.FindAllStringSubmatch(command.Detail+"\n"+sections[command.Name], -1) {
			args := shellWord.FindAllString(line[1], -1)
			for i, arg := range args {
				args[i] = strings.Trim(arg, "'")
			}
			if _, err := newParser(t.Context()).Parse(args); err != nil {
				t.Errorf("%s: %v", line[0], err)
			}
		}
	}
}
