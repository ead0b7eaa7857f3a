package instances

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
)

var (
	// rowExtensions are in order of preference, for data sets with several copies.
	rowExtensions = []string{".parquet", ".arrow", ".jsonl", ".jsonl.gz", ".csv", ".tsv", ".json"}
	// notRows are files in which the datasets library describes a data set.
	notRows      = []string{"dataset_info.json", "dataset_infos.json", "dataset_dict.json", "state.json"}
	usualSplits  = []string{"test", "dev", "validation", "train"}
	shardOrExtra = regexp.MustCompile(`(-\d+-of-\d+.*|\..*)$`)
)

// SplitFiles picks, from the slash-separated names of a data set's files,
// those with the rows of a split. A split is a folder or the start of a file's
// name: "test" for data/test-00000-of-00001.parquet or test.csv, "java" for
// java/a.jsonl. If it is "", it is the first of test, dev, validation and
// train that exists, or else everything.
func SplitFiles(names []string, split string) ([]string, error) {
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return strings.Contains("/"+name, "/.") || slices.Contains(notRows, path.Base(name)) || len(preferredFormat([]string{name})) == 0
	})
	if len(names) == 0 {
		return nil, errors.New("it has no Parquet, Arrow, JSONL, JSON or CSV file")
	}
	candidates := usualSplits
	if split != "" {
		candidates = []string{split}
	}
	for _, candidate := range candidates {
		if files := inSplit(names, candidate); len(files) > 0 {
			return preferredFormat(files), nil
		}
	}
	if split == "" {
		return preferredFormat(names), nil
	}
	return nil, fmt.Errorf("it has no split %q; choose from %s", split, strings.Join(splitNames(names), ", "))
}

// inSplit prefers the default configuration, where others have the split too.
func inSplit(names []string, split string) []string {
	var all, usual []string
	pattern := regexp.MustCompile(`(^|/)` + regexp.QuoteMeta(split) + `[-./]`)
	for _, name := range names {
		at := pattern.FindStringIndex(name)
		if at == nil {
			continue
		}
		all = append(all, name)
		if slices.Contains([]string{"", "data", "default"}, name[:at[0]]) {
			usual = append(usual, name)
		}
	}
	if len(usual) > 0 {
		return usual
	}
	return all
}

func preferredFormat(names []string) (files []string) {
	for _, extension := range rowExtensions {
		for _, name := range names {
			if strings.HasSuffix(strings.ToLower(name), extension) {
				files = append(files, name)
			}
		}
		if len(files) > 0 {
			break
		}
	}
	return files
}

func splitNames(names []string) (splits []string) {
	for _, name := range names {
		split := path.Dir(name)
		if split == "." || split == "data" {
			split = shardOrExtra.ReplaceAllString(path.Base(name), "")
		}
		splits = append(splits, split)
	}
	slices.Sort(splits)
	return slices.Compact(splits)
}

// RowFileName tells a mistyped path from the name of a data set.
var RowFileName = regexp.MustCompile(`(?i)\.(jsonl?|[ct]sv|parquet|arrow)(\.gz)?$`)
