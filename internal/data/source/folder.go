package source

import (
	"bytes"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// File is one file of a folder.
type File struct {
	Path string // slash-separated, within the folder
	Text string // without a byte order mark; it may not be valid UTF-8
	Skip Skip   // if set, there is no Text
}

// versionControl are names that hold a tool's records rather than source.
var versionControl = []string{".git", ".hg", ".svn"}

// List returns, sorted, the paths in dir that its .gitignore files and its
// .git/info/exclude let through. It includes symbolic links and folders that
// cannot be listed, so that Read can count them.
func List(dir string) ([]string, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	l := lister{root: root}
	if err := l.walk(".", l.rules(nil, ".", ".git/info/exclude")); err != nil {
		return nil, err
	}
	slices.Sort(l.paths)
	return l.paths, nil
}

type lister struct {
	root  *os.Root
	paths []string
}

func (l *lister) walk(dir string, rules ignoreRules) error {
	f, err := l.root.Open(dir)
	if err != nil {
		return err
	}
	entries, err := f.ReadDir(-1)
	f.Close()
	if err != nil {
		return err
	}
	rules = l.rules(rules, dir, path.Join(dir, ".gitignore"))
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		if slices.Contains(versionControl, entry.Name()) || rules.ignores(name, entry.IsDir()) {
			continue
		}
		if !entry.IsDir() || l.walk(name, rules) != nil {
			l.paths = append(l.paths, name)
		}
	}
	return nil
}

// rules adds those of one file, if it is there, to the rules from above.
func (l *lister) rules(above ignoreRules, dir, name string) ignoreRules {
	content, _ := load(l.root, name)
	return slices.Concat(above, parseIgnore(dir, string(content)))
}

// Read loads a file that List named.
func Read(dir, name string) File {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return File{Path: name, Skip: Unreadable}
	}
	defer root.Close()
	content, skip := load(root, name)
	if skip == "" {
		skip = Classify(name, content)
	}
	if skip == "" && !utf8.ValidString(name) {
		skip = Unreadable // no output could name it
	}
	if skip != "" {
		return File{Path: name, Skip: skip}
	}
	return File{Path: name, Text: string(content)}
}

func load(root *os.Root, name string) ([]byte, Skip) {
	info, err := root.Lstat(name)
	switch {
	case err == nil && info.Mode()&fs.ModeSymlink != 0:
		return nil, Symlink
	case err != nil || !info.Mode().IsRegular():
		return nil, Unreadable
	case info.Size() > MaxFileBytes:
		return nil, Huge
	}
	f, err := root.Open(name)
	if err != nil {
		return nil, Unreadable
	}
	defer f.Close()
	raw := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
	if _, err := raw.ReadFrom(io.LimitReader(f, MaxFileBytes+1)); err != nil {
		return nil, Unreadable
	}
	content, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw.Bytes())
	if err != nil {
		return nil, Unreadable
	}
	return content, ""
}
